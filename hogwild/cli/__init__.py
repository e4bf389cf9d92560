"""The `hogwild` command. Only click is imported until a command runs, so that help is instant."""

import atexit
import contextlib
import gc
import io
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

import click

from hogwild import __version__
from hogwild.linear.losses import CLASSIFICATION, REGRESSION

Command = Callable[..., Any]
_POSITIVE, _NOT_NEGATIVE = click.FloatRange(0, min_open=True), click.FloatRange(0)
_INPUT, _OUTPUT = click.Path(exists=True, allow_dash=True), click.Path(dir_okay=False)
_MODEL = click.Path(exists=True, dir_okay=False)


def _hot_features(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _tolerance(text: str) -> float | str:
    return text if text == "none" else float(text)


def _class_weight(text: str) -> dict[float, float] | str:
    if text == "balanced":
        return text
    pairs = [item.partition("=") for item in text.split(",")]
    return {float(label): float(weight) for label, _, weight in pairs}


def _numbers(text: str) -> list[float]:
    return [float(item) for item in text.split(",")]


_data = click.argument("data", nargs=-1, required=True, type=_INPUT)
_json = click.option("--json", "as_json", is_flag=True, help="Report as JSON.")
_jobs = click.option("-j", "--n-jobs", type=int, help="Threads.  [default: as many as pay off]")
_hot = click.option(
    "--hot-features",
    type=_hot_features,
    metavar="N|auto",
    help="Features that each thread keeps a copy of.  [default: auto]",
)
_multilabel = click.option(
    "--multilabel", is_flag=True, help="Each line starts with a list of labels, as in 2,5."
)
_dtype = click.option(
    "--dtype",
    type=click.Choice(["float32", "float64"]),
    default="float32",
    show_default=True,
    help="Precision of the values that are read.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def hogwild() -> None:
    """Lock-free parallel training of sparse linear models.

    DATA is one or more svmlight files (plain, gz, bz2, xz or zst), - for standard input, or a store
    that `hogwild convert` made.
    """


class _Train(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`DATA --test test/*` would train on all the test files but the first."""
        following = [
            third for first, third in zip(args, args[2:], strict=False) if first == "--test"
        ]
        rest = super().parse_args(ctx, args)
        if unsure := [name for name in ctx.params.get("data", ())[1:] if name in following]:
            raise click.UsageError(
                f"is {unsure[0]} for training or testing? Give --test before each test file, "
                "and the training files together"
            )
        return rest


@hogwild.command(cls=_Train)
@_data
@click.option("-o", "--output", type=_OUTPUT, required=True, help="The model file to write.")
@click.option(
    "--loss",
    type=click.Choice(list(CLASSIFICATION | REGRESSION)),
    metavar="LOSS",
    help=f"{', '.join(CLASSIFICATION)} or, for regression, {', '.join(REGRESSION)}.  "
    "[default: hinge]",
)
@click.option(
    "--penalty", type=click.Choice(["l2", "l1", "elasticnet", "none"]), help="[default: l2]"
)
@click.option("--alpha", type=_NOT_NEGATIVE, help="Strength of the penalty.  [default: 0.0001]")
@click.option("-c", "cost", type=_POSITIVE, help="LIBLINEAR's C, in place of --alpha.")
@click.option("--l1-ratio", type=float, help="L1's share of the elastic net.  [default: 0.15]")
@click.option("--epsilon", type=float, help="For huber and epsilon_insensitive.  [default: 0.1]")
@click.option("--quantile", type=float, help="For the quantile loss.  [default: 0.5]")
@click.option("--fit-intercept/--no-fit-intercept", default=None, help="[default: fit one]")
@click.option("--class-weight", type=_class_weight, metavar="balanced|LABEL=W,...")
@click.option(
    "--tol",
    type=_tolerance,
    metavar="FLOAT|none",
    help="Relative distance from the optimum.  [default: 0.001]",
)
@click.option("--max-iter", type=int, help="Most epochs.  [default: 1000]")
@click.option(
    "--solver", type=click.Choice(["auto", "newton", "sdca", "sgd", "gd"]), help="[default: auto]"
)
@click.option(
    "--mode",
    type=click.Choice(["hogwild", "atomic", "locked", "serial"]),
    help="[default: hogwild]",
)
@_hot
@_jobs
@click.option("--random-state", type=int, help="Seed.")
@click.option(
    "--learning-rate",
    type=click.Choice(["decay", "constant", "optimal"]),
    help="For sgd.  [default: decay]",
)
@click.option("--eta0", type=float, help="First step, for sgd and gd.  [default: from the data]")
@click.option("--average/--no-average", default=None, help="For sgd: return the average iterate.")
@click.option(
    "--sampling", type=click.Choice(["without_replacement", "with_replacement"]), help="For sgd."
)
@click.option(
    "--early-stopping/--no-early-stopping",
    default=None,
    help="Stop when a held-out share stops improving.",
)
@click.option("--validation-fraction", type=float, help="That share.  [default: 0.1]")
@click.option("--n-iter-no-change", type=int, help="Epochs to wait for it.  [default: 5]")
@click.option(
    "--cv", type=click.IntRange(2), metavar="K", help="Choose alpha by K-fold cross-validation."
)
@click.option(
    "--alphas",
    type=_numbers,
    metavar="A,B,...",
    help="Candidates for --cv.  [default: a path until the score falls]",
)
@click.option("--init", type=_MODEL, help="Start from this model, and from its parameters.")
@click.option("--test", type=_INPUT, multiple=True, help="Evaluate on this; repeat it for more.")
@click.option("--plot", type=_OUTPUT, help="Draw the convergence curve to a .png, .svg or .pdf.")
@_multilabel
@_dtype
@click.option("-q", "--quiet", is_flag=True, help="No progress bar.")
@_json
def train(**options: Any) -> None:
    """Train a linear model. Ctrl-C saves the best model so far."""
    from hogwild.cli import training

    training.train(**options)


@hogwild.command()
@click.argument("model", type=_MODEL)
@_data
@click.option(
    "-p",
    "--probabilities",
    is_flag=True,
    help="Write each class's probability, the classes in ascending order.",
)
@click.option(
    "--zero-based/--one-based",
    default=None,
    help="Whether index 0 or index 1 is the model's first column. scikit-learn's loader makes "
    "one-based models.  [default: zero-based, checked against the data]",
)
@_jobs
@_dtype
@_json
def predict(**options: Any) -> None:
    """Write one prediction a line to standard output, and the metrics to standard error."""
    from hogwild.cli import prediction

    if sys.stdout is None:
        raise ValueError("standard output is closed, so the predictions would be lost")
    prediction.predict(**options)


@hogwild.command()
@_data
@click.option("--exact/--estimate", default=None, help="[default: exact where that takes seconds]")
@click.option("--n-workers", type=click.IntRange(1), help="Show the plan for this many threads.")
@_hot
@_jobs
@_multilabel
@_json
def analyze(data: tuple[str, ...], multilabel: bool, as_json: bool, **options: Any) -> None:
    """Report how much the rows conflict, and the engine's plan for them."""
    from hogwild.cli import files
    from hogwild.theory.report import analyze_conflicts

    X, _ = files.load(data, multilabel=multilabel)
    report = analyze_conflicts(
        X, **{name: value for name, value in options.items() if value is not None}
    )
    click.echo(files.to_json(report.to_dict()) if as_json else report)


@hogwild.command("compare")
@_data
@click.option("--loss", metavar="LOSS", help="[default: log_loss, or squared_error for fractions]")
@click.option("--alpha", type=_NOT_NEGATIVE, help="Strength of the penalty.  [default: 0.0001]")
@click.option("--epochs", type=click.IntRange(1), help="Of each fit.  [default: 10]")
@click.option("--rounds", type=click.IntRange(1), help="Timings of each fit.  [default: 3]")
@click.option("-j", "--n-jobs", type=int, help="Most threads.  [default: all cores]")
@click.option("--plot", type=_OUTPUT, help="Draw the comparison to a .png, .svg or .pdf.")
@_multilabel
@_json
def compare_modes(**options: Any) -> None:
    """Time the same SGD steps in serial, with locks and without, and say why they differ."""
    from hogwild.cli.compare import compare

    compare(**options)


@hogwild.command()
@_data
@click.option("-o", "--output", type=click.Path(), required=True, help="The folder to create.")
@_multilabel
@_dtype
@_json
def convert(data: tuple[str, ...], output: str, as_json: bool, **options: Any) -> None:
    """Stream text into a memory-mapped store, for data larger than memory."""
    from hogwild.cli import files
    from hogwild.data import store

    with files.opened(data) as sources:
        made = store.convert(sources, output, **options)
    files.report(
        {
            "rows": len(made),
            "features": made.n_features,
            "nonzeros": len(made.matrix.values),
            "store": output,
        },
        as_json,
    )


def main() -> None:
    """Run a command. A user's mistake gets one line, never a traceback."""
    # Importing SciPy and scikit-learn makes so many objects that collecting them, on the way in
    # and again at exit, takes longer than training on a small file.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    warnings.showwarning = lambda message, *_, **__: click.echo(f"warning: {message}", err=True)
    sys.stdout, sys.stderr = _checked(sys.stdout), _checked(sys.stderr)
    try:
        hogwild(prog_name="hogwild", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), error.exit_code)
    except click.Abort:
        _fail("interrupted", 130)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError:
        _fail("out of memory; `hogwild convert` makes a store that need not fit in it", 1)
    except ValueError as error:
        _fail(str(error), 1)


def _checked(stream: Any) -> Any:
    """Python's unbuffered streams drop what a short write leaves over, and so hide a full disk."""
    if not isinstance(getattr(stream, "buffer", None), io.RawIOBase):
        return stream
    return open(stream.fileno(), "w", 1, stream.encoding, stream.errors, closefd=False)


def _fail(message: str, status: int) -> None:
    with contextlib.suppress(OSError):
        click.echo("error: " + " ".join(message.split()), err=True)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:  # at exit Python would try again, and print a second error
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
