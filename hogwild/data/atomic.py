"""Writing a file so that a full disk or a kill never harms the one already there.

The draft is a hidden neighbour. Its writer holds a lock, which the system frees when a process
dies. So a draft whose lock is free was abandoned, and the next write to that name clears it.
"""

import contextlib
import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_TOKEN_BYTES = 4


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A name to write a file or a folder under. It takes the place of `path` once complete."""
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(_TOKEN_BYTES)}.{target.name}")
    try:
        if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
            yield Path(path)  # a pipe or a device, such as /dev/null, must stay what it is
            return
        os.stat(target.parent)  # the lock would create a missing folder
        _clear_abandoned(target)
        with _owning(draft):
            yield draft
            for file in draft.iterdir() if draft.is_dir() else [draft]:
                with file.open("r+b") as written:
                    os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        named = str(error.filename or draft)
        if error.errno and (draft.name in named or named == str(target.parent)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise


@contextlib.contextmanager
def _owning(draft: Path, wait: bool = True) -> Iterator[None]:
    """Hold a draft's lock, and then remove both."""
    lock = Path(f"{draft}.lock")
    with FileLock(lock, blocking=wait):
        try:
            yield
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            for file in draft, lock:
                with contextlib.suppress(OSError):
                    file.unlink()


def _clear_abandoned(target: Path) -> None:
    for draft in target.parent.glob(f".{'[0-9a-f]' * 2 * _TOKEN_BYTES}.{glob.escape(target.name)}"):
        with contextlib.suppress(OSError), _owning(draft, wait=False):  # in use, or not ours
            pass
