"""`hogwild compare`."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from hogwild.cli import files, labels
from hogwild.compare import compare_modes


def compare(
    data: Sequence[str], multilabel: bool, plot: str | None, as_json: bool, **options: Any
) -> None:
    if plot:  # before the minutes that the runs can take
        if not importlib.util.find_spec("matplotlib"):
            raise ValueError("--plot needs matplotlib, which the `plot` extra installs")
        if Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot takes a .png, .svg or .pdf file, not {plot}")
        if not Path(plot).parent.is_dir():
            raise ValueError(f"the folder of {plot} does not exist")
    X, y = files.load(data, multilabel=multilabel)
    if isinstance(y, list):
        y = labels.indicator(y, np.unique([label for row in y for label in row]))
    elif options["loss"] is None and not (y % 1).any():
        labels.refuse_quantities(X, y, loss_was_chosen=False)
    chosen = {name: value for name, value in options.items() if value is not None}
    comparison = compare_modes(X, y, verbose=sys.stderr.isatty(), **chosen)
    click.echo(files.to_json(comparison.to_dict()) if as_json else comparison)
    if plot:
        comparison.plot(plot)
