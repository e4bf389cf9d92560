"""The formats of raw tables, and the file names that stand for them."""

import os
from pathlib import Path

FORMATS = {
    "csv": (".csv",),
    "tsv": (".tsv", ".tab"),
    "parquet": (".parquet", ".pq"),
    "jsonl": (".jsonl", ".ndjson"),
    "fasttext": (),
}
_ARCHIVES = (".gz", ".bz2", ".xz", ".zst")


def format_of(path: str | os.PathLike[str]) -> str | None:
    """The key of FORMATS that a file's name stands for, if any."""
    name = Path(os.fspath(path).lower())
    suffix = (name.with_suffix("") if name.suffix in _ARCHIVES else name).suffix
    return next((format for format, suffixes in FORMATS.items() if suffix in suffixes), None)
