"""Importing takes over a second of one core. Meanwhile the others can read a table."""

import importlib
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from hogwild.cli import files

_SWITCH_SECONDS = 2e-4  # how long each of Arrow's calls then waits to get Python's lock back


def for_training(paths: Sequence[str], reading: Any, quiet: bool, init: str | None) -> Any:
    """Import what `train` needs. Returns the paths as `Tables`, if their reading has begun."""
    if init or files.kind_of(paths, reading) != "table":  # a model says how to read its tables
        _import()
        return None
    from hogwild.cli.reading import Tables

    source, usual = Tables(paths, reading, quiet), sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        with ThreadPoolExecutor(1) as pool:
            importing = pool.submit(_import, "hogwild.cli.tables")
            source.read_ahead(importing.done)
            importing.result()
    finally:
        sys.setswitchinterval(usual)
    return source


def _import(*others: str) -> None:
    # scikit-learn imports scipy.stats from so deep in the stack that CPython maps and unmaps
    # memory for frames thousands of times.
    for name in "scipy.stats", "hogwild.cli.training", *others:
        importlib.import_module(name)
