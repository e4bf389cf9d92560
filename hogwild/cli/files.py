"""What the commands read and print."""

import contextlib
import json
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from hogwild.data.store import open_store
from hogwild.data.svmlight.reader import load_svmlight


@contextlib.contextmanager
def opened(paths: Sequence[str], quiet: bool = False) -> Iterator[Iterator[Any]]:
    """Sources for the reader, each with a progress bar if there is a terminal to show it."""

    def sources() -> Generator[Any, None, None]:
        for path in paths:
            if quiet or not sys.stderr.isatty() or not Path(path).is_file():
                yield path
                continue
            from tqdm import tqdm

            size = Path(path).stat().st_size
            with (
                open(path, "rb") as file,
                tqdm.wrapattr(file, "read", size, desc=path, leave=False, delay=0.5) as watched,
            ):
                yield watched

    with contextlib.closing(sources()) as each:
        yield each


def load(
    paths: Sequence[str],
    dtype: str = "float32",
    multilabel: bool = False,
    quiet: bool = False,
) -> tuple[Any, Any]:
    if not any(Path(path).is_dir() for path in paths):
        with opened(paths, quiet) as sources:
            return load_svmlight(sources, None, dtype, multilabel)
    if len(paths) > 1:
        raise ValueError("a store must be the only input; convert the files into one store")
    store = open_store(paths[0])
    return store, store.y


def to_json(facts: dict[str, Any]) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(json.loads(json.dumps(facts), parse_constant=lambda _: None), indent=2)


def report(facts: dict[str, Any], as_json: bool, err: bool = False) -> None:
    if as_json:
        click.echo(to_json(facts), err=err)
        return
    for name, value in facts.items():
        if isinstance(value, dict):
            value = ", ".join(f"{key} {_short(item)}" for key, item in value.items())
        click.echo(f"{name:<10} {_short(value)}", err=err)


def _short(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
