"""Arguments and options that several commands take."""

import functools
from collections.abc import Callable, Container, Iterable
from typing import Any

import click

from hogwild.data.formats import FORMATS

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

POSITIVE, NOT_NEGATIVE = click.FloatRange(0, min_open=True), click.FloatRange(0)
INPUT, OUTPUT = click.Path(exists=True, allow_dash=True), click.Path(dir_okay=False)
MODEL = click.Path(exists=True, dir_okay=False)


def flag(name: str) -> str:
    """The option that sets a parameter."""
    return {"crosses": "--cross", "cost": "-c"}.get(name, f"--{name.replace('_', '-')}")


def given(values: dict[str, Any]) -> dict[str, Any]:
    """An estimator's parameters, from the options that were given."""
    return {
        name: None if value == "none" else value
        for name, value in values.items()
        if value is not None
    }


def refuse_others(names: Iterable[str], known: Container[str], what: str) -> None:
    if others := [name for name in names if name not in known]:
        raise click.UsageError(f"{flag(others[0])} does not apply to {what}")


def _together(group: str, **options: Decorator) -> Decorator:
    """Options that reach a command as one dictionary, which holds those that were given."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> Any:
            own = {name: values.pop(name) for name in options}
            given = {name: value for name, value in own.items() if value not in (None, ())}
            return command(**values, **{group: given})

        decorated: Command = run
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def _hot_features(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _delimiter(text: str) -> str:
    mark = text.replace("\\t", "\t")
    if len(mark.encode()) != 1 or mark in '"\r\n':
        raise ValueError("it must be one ASCII character, and not a quote or a newline")
    return mark


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"{name} is not a known encoding of text") from None
    return name


def _role(name: str, help: str) -> Decorator:
    return click.option(flag(name), name, multiple=True, metavar="A,B,...", help=help)


data = click.argument("data", nargs=-1, required=True, type=INPUT)
as_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
quiet = click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
jobs = click.option("-j", "--n-jobs", type=int, help="Threads.  [default: as many as pay off]")
hot = click.option(
    "--hot-features",
    type=_hot_features,
    metavar="N|auto",
    help="Features that each thread keeps a copy of.  [default: auto]",
)
dtype = click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    default="float32",
    show_default=True,
    help="Precision of svmlight values.",
)
reading = _together(
    "reading",
    label=click.option("--label", metavar="COLUMN", help="The table's column to predict."),
    weight=click.option("--weight", metavar="COLUMN", help="The table's column of rows' weights."),
    multilabel=click.option(
        "--multilabel", is_flag=True, default=None, help="A row has a list of labels, as in 2,5."
    ),
    format=click.option(
        "--format",
        type=click.Choice([*FORMATS, "svmlight"]),
        help="[default: by the file's name, or else svmlight]",
    ),
    header=click.option(
        "--header/--no-header", default=None, help="With none, the columns are 1, 2, 3..."
    ),
    names=click.option("--names", metavar="A,B,...", help="The columns of a file with no header."),
    delimiter=click.option(
        "--delimiter", type=_delimiter, metavar="CHAR", help="[default: one of , ; | and tab]"
    ),
    encoding=click.option("--encoding", type=_encoding, metavar="NAME", help="[default: utf-8]"),
    quoted=click.option(
        "--quoted/--no-quoted",
        default=None,
        help="Whether quotes may hide delimiters and newlines.",
    ),
)
features = _together(
    "features",
    text=_role("text", "Columns of text.  [default: inferred, as are the next two]"),
    categorical=_role("categorical", "Columns of categories."),
    numeric=_role("numeric", "Columns of numbers."),
    ignore=_role("ignore", "Columns to leave out."),
    crosses=_role("crosses", "Columns whose values give a feature together; repeat it for more."),
    ngrams=click.option("--ngrams", type=int, help="Longest run of words.  [default: 2]"),
    min_count=click.option(
        "--min-count", type=int, help="Rows that must hold a feature.  [default: 2]"
    ),
    n_features=click.option(
        "--n-features", type=int, help="Hash to this width, and learn no vocabulary."
    ),
)
