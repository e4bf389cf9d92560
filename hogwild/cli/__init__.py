"""The `hogwild` command. Only click is imported until a command runs, so that help is instant."""

import atexit
import contextlib
import gc
import io
import os
import sys
import warnings
from typing import Any

import click

from hogwild import __version__
from hogwild.cli import options
from hogwild.cli.options import INPUT, MODEL, NOT_NEGATIVE, OUTPUT, POSITIVE
from hogwild.linear.losses import CLASSIFICATION, REGRESSION


def _tolerance(text: str) -> float | str:
    return text if text == "none" else float(text)


def _class_weight(text: str) -> dict[str, float] | str:
    if text == "balanced":
        return text
    pairs = [item.rpartition("=") for item in text.split(",")]
    return {label: float(weight) for label, _, weight in pairs}


def _numbers(text: str) -> list[float]:
    return [float(item) for item in text.split(",")]


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__)
def hogwild() -> None:
    """Lock-free parallel training of sparse linear models.

    DATA is one or more files, - for standard input, or a store that `hogwild convert` made. A file
    is CSV, TSV, Parquet, JSON Lines, fastText or svmlight, and may be gz, bz2, xz or zst.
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
@options.data
@click.option("-o", "--output", type=OUTPUT, required=True, help="The model file to write.")
@options.reading
@options.features
@click.option("--user", metavar="COLUMN", help="With --item: train a recommender.")
@click.option("--item", metavar="COLUMN", help="Its ratings, if there are any, are --label.")
@click.option("--rank", type=int, help="A recommender's factors.  [default: 32; 46 to rank]")
@click.option(
    "--loss",
    type=click.Choice(list(CLASSIFICATION | REGRESSION)),
    metavar="LOSS",
    help=f"{', '.join(CLASSIFICATION)} or, for regression, {', '.join(REGRESSION)}.  "
    "[default: log_loss for a table, squared_hinge for svmlight]",
)
@click.option(
    "--penalty", type=click.Choice(["l2", "l1", "elasticnet", "none"]), help="[default: l2]"
)
@click.option(
    "--alpha",
    type=NOT_NEGATIVE,
    help="Strength of the penalty.  [default: chosen on held-out rows]",
)
@click.option("-c", "cost", type=POSITIVE, help="LIBLINEAR's C, in place of --alpha.")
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
@options.hot
@options.jobs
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
    help="Candidates to choose from.  [default: a path until the score falls]",
)
@click.option("--init", type=MODEL, help="Start from this model, and from its parameters.")
@click.option("--test", type=INPUT, multiple=True, help="Evaluate on this; repeat it for more.")
@click.option("--plot", type=OUTPUT, help="Draw the convergence curve to a .png, .svg or .pdf.")
@options.dtype
@options.quiet
@options.as_json
def train(user: str | None, item: str | None, **values: Any) -> None:
    """Train a linear model or a recommender. Ctrl-C saves the best model so far."""
    if user is None and item is None:
        from hogwild.cli import startup

        opened = startup.for_training(
            values["data"], values["reading"], values["quiet"], values["init"]
        )
        from hogwild.cli import training

        training.train(**values, opened=opened)
    else:
        from hogwild.cli import recommending

        recommending.train(user, item, **values)


@hogwild.command()
@click.argument("model", type=MODEL)
@options.data
@options.reading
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
@options.jobs
@options.dtype
@options.quiet
@options.as_json
def predict(**values: Any) -> None:
    """Write one prediction a line to standard output, and the metrics to standard error."""
    from hogwild.cli import prediction

    prediction.predict(**values)


@hogwild.command()
@click.argument("model", type=MODEL)
@click.argument("users", nargs=-1, required=True)
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="Items for each.")
@options.as_json
def recommend(**values: Any) -> None:
    """Write each user's best new items as CSV: user, item and score."""
    from hogwild.cli import recommending

    recommending.recommend(**values)


@hogwild.command()
@click.argument("model", type=MODEL)
@click.option("-k", type=click.IntRange(1), default=10, show_default=True, help="Features a class.")
@options.as_json
def inspect(**values: Any) -> None:
    """Show a model's parameters, its columns' roles and its strongest features."""
    from hogwild.cli import inspection

    inspection.inspect(**values)


@hogwild.command()
@options.data
@click.option("--exact/--estimate", default=None, help="[default: exact where that takes seconds]")
@click.option("--n-workers", type=click.IntRange(1), help="Show the plan for this many threads.")
@options.hot
@options.jobs
@options.reading
@options.features
@options.as_json
def analyze(
    data: tuple[str, ...], reading: Any, features: Any, as_json: bool, **values: Any
) -> None:
    """Report how much the rows conflict, and the engine's plan for them."""
    from hogwild.cli import datasets, files
    from hogwild.theory.report import analyze_conflicts

    X = datasets.load(data, reading, features, wanted=None).X
    report = analyze_conflicts(
        X, **{name: value for name, value in values.items() if value is not None}
    )
    click.echo(files.to_json(report.to_dict()) if as_json else report)


@hogwild.command("compare")
@options.data
@click.option("--loss", metavar="LOSS", help="[default: log_loss, or squared_error for fractions]")
@click.option("--alpha", type=NOT_NEGATIVE, help="Strength of the penalty.  [default: 0.0001]")
@click.option("--epochs", type=click.IntRange(1), help="Of each fit.  [default: 10]")
@click.option("--rounds", type=click.IntRange(1), help="Timings of each fit.  [default: 3]")
@click.option("-j", "--n-jobs", type=int, help="Most threads.  [default: all cores]")
@click.option("--plot", type=OUTPUT, help="Draw the comparison to a .png, .svg or .pdf.")
@options.reading
@options.features
@options.as_json
def compare_modes(**values: Any) -> None:
    """Time the same SGD steps in serial, with locks and without, and say why they differ."""
    from hogwild.cli.compare import compare

    compare(**values)


@hogwild.command()
@options.data
@click.option("-o", "--output", type=click.Path(), required=True, help="The folder to create.")
@options.reading
@options.features
@options.dtype
@options.quiet
@options.as_json
def convert(output: str, as_json: bool, **values: Any) -> None:
    """Stream files into a memory-mapped store, for data larger than memory."""
    from hogwild.cli import datasets, files

    n_rows, width, n_entries = datasets.convert(output=output, **values)
    files.report(
        {"rows": n_rows, "features": width, "nonzeros": n_entries, "store": output}, as_json
    )


@hogwild.command("warm")
def warm_up() -> None:
    """Compile the usual kernels now, on all cores, as for a container image."""
    from hogwild.cli import warm

    warm.warm()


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
