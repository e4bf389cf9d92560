"""`hogwild compare`."""

import sys
from collections.abc import Sequence
from typing import Any

import click
import numpy as np

from hogwild.cli import datasets, files, labels
from hogwild.compare import compare_modes


def compare(
    data: Sequence[str],
    reading: Any,
    features: Any,
    plot: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    files.check_outputs(None, plot, data)
    X, y, weights, _ = datasets.load(data, reading, features)
    if weights is not None:
        raise ValueError("compare takes no weights; pass --ignore for their column")
    if isinstance(y, list):
        y = labels.indicator(y, np.unique([label for row in y for label in row]))
    elif options["loss"] is None and (y.dtype == object or not (y % 1).any()):
        labels.refuse_quantities(X, y, loss_was_chosen=False)
    chosen = {name: value for name, value in options.items() if value is not None}
    comparison = compare_modes(X, y, verbose=sys.stderr.isatty(), **chosen)
    click.echo(files.to_json(comparison.to_dict()) if as_json else comparison)
    if plot:
        comparison.plot(plot)
