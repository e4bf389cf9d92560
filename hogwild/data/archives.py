"""The bytes of a file, unpacked: all of them, or an error.

An archive may be many streams end to end, as pbzip2 and `cat` make them. Python's own readers take
a later stream that is damaged or padded for the end of the file, so the streams are walked here.
"""

import bz2
import contextlib
import errno
import functools
import io
import itertools
import lzma
import os
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Source = str | os.PathLike[str] | IO[bytes]

_PACKED_BYTES = 128 << 10  # read at a time: few calls against a copy at the end of each stream
_LONG_WINDOWS: Any = {zstd.DecompressionParameter.window_log_max: 31}  # as `zstd --long` writes
_GZIP, _XZ = rb"\x1f\x8b", rb"\xfd7zXZ\x00"
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    _GZIP: functools.partial(igzip_lib.IgzipDecompressor, igzip_lib.DECOMP_GZIP),
    _XZ: lzma.LZMADecompressor,
    rb"\x5d\x00\x00": lzma.LZMADecompressor,
    rb"BZh": bz2.BZ2Decompressor,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda: zstd.ZstdDecompressor(
        None, _LONG_WINDOWS
    ),
}
_DAMAGE: Any = (
    *(EOFError, OSError, igzip_lib.IsalError, lzma.LZMAError, zlib.error, zstd.ZstdError),
    *(tarfile.TarError, zipfile.BadZipFile),  # from a member that the caller opened
)


class DamagedError(ValueError):
    """The archive is not whole."""


def blocks(source: Source, size: int) -> Iterator[bytes]:
    """The content in blocks of about `size`. The first bytes tell the format, whatever the name."""
    with _opened(source) as file:
        try:
            head = next(_gathered(_reads(file, _PACKED_BYTES), _PACKED_BYTES), b"")
            if _format_of(head):
                pieces = _unpacked(head, _reads(file, _PACKED_BYTES), size)
            else:
                pieces = itertools.chain([head], _reads(file, size))
            yield from _gathered(pieces, size)
        except _DAMAGE as error:
            if getattr(error, "errno", None):
                raise
            raise DamagedError(f"the file is truncated or damaged ({error})") from error


def _opened(source: Any) -> contextlib.AbstractContextManager[Any]:
    is_text = isinstance(source, io.TextIOWrapper) and source.encoding.lower() == "utf-8"
    reader: Any = source.buffer if is_text else source
    if type(reader) in (bz2.BZ2File, lzma.LZMAFile) and reader._buffer.raw.tell() == 0:
        source = reader._fp  # still unread, so its streams can be walked here
    if hasattr(source, "read"):
        return contextlib.nullcontext(source)
    return contextlib.nullcontext(sys.stdin.buffer) if source == "-" else open(source, "rb")


def _reads(file: Any, size: int) -> Iterator[bytes]:
    while piece := file.read(size):
        yield piece.encode() if isinstance(piece, str) else piece
    if piece is None:
        raise BlockingIOError(errno.EAGAIN, "a non-blocking stream cannot be read to its end")


def _gathered(pieces: Iterable[bytes], size: int) -> Iterator[bytes]:
    """Pipes and small streams come in scraps, which are slow to handle one by one."""
    held, length = [], 0
    for piece in pieces:
        held.append(piece)
        length += len(piece)
        if length >= size:
            yield b"".join(held)
            held, length = [], 0
    if length:
        yield b"".join(held)


def _format_of(data: bytes) -> bytes | None:
    return next((magic for magic in _DECOMPRESSORS if re.match(magic, data)), None)


def _unpacked(data: bytes, reads: Iterator[bytes], size: int) -> Iterator[bytes]:
    more = _gathered(reads, _PACKED_BYTES)
    while data:
        if not (magic := _format_of(data)):
            raise EOFError("a stream is followed by something else")
        decompressor = _DECOMPRESSORS[magic]()
        yield decompressor.decompress(data, size)
        while not decompressor.eof:
            data = next(more, b"") if decompressor.needs_input else b""
            piece = decompressor.decompress(data, size)
            if not (data or piece or decompressor.eof) and decompressor.needs_input:
                raise EOFError("it ends inside a stream")
            yield piece
        data, n_zeros = _next_stream(decompressor.unused_data, more)
        # Zeros that the format does not allow for are a stream that was wiped.
        if n_zeros and not (n_zeros % 4 == 0 if magic == _XZ else magic == _GZIP and not data):
            raise EOFError("a stream is followed by zeros")


def _next_stream(data: bytes, more: Iterator[bytes]) -> tuple[bytes, int]:
    """Skip zeros, and count them. What follows is long enough to hold any header."""
    n_zeros = 0
    while True:
        stripped = data.lstrip(b"\0")
        n_zeros += len(data) - len(stripped)
        if len(stripped) >= _PACKED_BYTES or not (piece := next(more, b"")):
            return stripped, n_zeros
        data = stripped + piece
