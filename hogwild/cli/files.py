"""What the commands open, write and print."""

import contextlib
import importlib.util
import json
import os
import re
import sys
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from hogwild.data.formats import format_of

_PLOT_FORMATS = (".png", ".svg", ".pdf")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_FORMULA = re.compile(r"\s*(?![-+]\d*\.?\d+([eE][-+]?\d+)?$)[-+=@].")


def kind_of(paths: Sequence[str], reading: dict[str, Any], unnamed: str | None = None) -> str:
    """One of "store", "table" and "svmlight". `unnamed` is the format where a name tells none."""
    if any(Path(path).is_dir() for path in paths):
        if len(paths) > 1:
            raise ValueError("a store must be the only input; convert the files into one store")
        return "store"
    formats = {reading.get("format") or format_of(path) or unnamed or "svmlight" for path in paths}
    if "svmlight" in formats and len(formats) > 1:
        raise ValueError("some of the files' names are not those of tables; give --format")
    return "svmlight" if "svmlight" in formats else "table"


@contextlib.contextmanager
def opened(paths: Sequence[str], quiet: bool = False) -> Iterator[Iterator[Any]]:
    """Sources for the reader, each with a progress bar if there is a terminal to show it."""

    def sources() -> Generator[Any, None, None]:
        for path in paths:
            if not shows_progress(quiet) or not Path(path).is_file():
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


def shows_progress(quiet: bool) -> bool:
    return sys.stderr.isatty() and not quiet


def bar(step: str, quiet: bool, **options: Any) -> Any:
    """A count of rows on a terminal, which goes when the step ends."""
    from tqdm import tqdm

    hidden = not shows_progress(quiet)
    return tqdm(desc=step, unit=" rows", unit_scale=True, leave=False, disable=hidden, **options)


def check_outputs(output: str | None, plot: str | None, inputs: Sequence[str]) -> None:
    """Before the work, not after it."""
    for path in map(Path, filter(None, [output, plot])):
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise ValueError(f"cannot write {path}: its folder is missing, or it is read-only")
        if path.resolve() in [Path(name).resolve() for name in inputs]:
            raise ValueError(f"{path} is an input, and would be overwritten")
    if plot and (Path(plot).suffix.lower() not in _PLOT_FORMATS or plot == output):
        raise ValueError(f"--plot needs a name of its own that ends in {', '.join(_PLOT_FORMATS)}")
    if plot and not importlib.util.find_spec("matplotlib"):
        raise ValueError("--plot needs matplotlib, which the `plot` extra installs")


def shown(value: Any) -> str:
    """A user's value as it stood in the file, on one line, with nothing that a terminal obeys."""
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return _CONTROL.sub(lambda mark: ascii(mark[0])[1:-1], text)


def cell(value: Any) -> str:
    """The same as one cell of CSV, which a spreadsheet does not take for a formula."""
    text = shown(value)
    text = "'" + text if _FORMULA.match(text) else text
    return '"' + text.replace('"', '""') + '"' if re.search('[,;"]', text) else text


def write_lines(lines: Sequence[str]) -> None:
    if sys.stdout is None:
        raise ValueError("standard output is closed, so the results would be lost")
    if lines:
        click.echo("\n".join(lines))


def to_json(facts: dict[str, Any]) -> str:
    """Strict JSON, in which NaN and infinity are null."""
    return json.dumps(
        json.loads(json.dumps(facts, default=_plain), parse_constant=lambda _: None), indent=2
    )


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def report(facts: dict[str, Any], as_json: bool, err: bool = False) -> None:
    if as_json:
        click.echo(to_json(facts), err=err)
        return
    for name, value in facts.items():
        click.echo(f"{name:<10} {_short(value)}", err=err)


def _short(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{shown(key)} {_short(item)}" for key, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(_short, value))
    return f"{value:.6g}" if isinstance(value, float) else shown(value)
