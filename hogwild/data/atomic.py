"""Writing a file so that a full disk or a kill never harms the one already there."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """A name to write a file or a folder under. It takes the place of `path` once complete."""
    if Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir()):
        yield Path(path)  # a pipe or a device, such as /dev/null, must stay what it is
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield draft
        for file in draft.iterdir() if draft.is_dir() else [draft]:
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and (error.filename is None or draft.name in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with contextlib.suppress(OSError):
            draft.unlink()
