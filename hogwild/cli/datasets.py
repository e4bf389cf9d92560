"""DATA, in any format, as a matrix and its labels. Only that format's reader is imported."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import click
import numpy as np

from hogwild.cli import files, options
from hogwild.data import store

Options = dict[str, Any]
# "classes" and "numbers" were asked for. With "either", the labels' own look decides.
Wanted = Literal["classes", "numbers", "either"] | None


class Dataset(NamedTuple):
    X: Any
    y: Any  # an array, a list of tuples of labels, or None
    weights: np.ndarray | None = None
    featurizer: Any = None  # for a table, or a store that was made of one


def refuse_table_options(paths: Sequence[str], kind: str, given: Options) -> None:
    if names := [name for name in given if name not in ("format", "multilabel")]:
        advice = "give it to `hogwild convert`" if kind == "store" else "if not, give its --format"
        taken_as = "a store" if kind == "store" else "read as svmlight"
        raise click.UsageError(
            f"{options.flag(names[0])} is for tables, and {paths[0]} is {taken_as}; {advice}"
        )


def load(
    paths: Sequence[str],
    reading: Options,
    features: Options,
    wanted: Wanted = "either",
    dtype: str = "float32",
    quiet: bool = False,
    featurizer: Any = None,
    n_jobs: int | None = None,
    opened: Any = None,
) -> Dataset:
    """All the rows. A table is read with `featurizer`, or else with one that is fitted to it.

    `opened` has the paths as `Tables`, if their reading has begun.
    """
    kind = files.kind_of(
        paths, reading, featurizer and getattr(featurizer, "reading_", {}).get("format")
    )
    if kind == "table":
        from hogwild.cli import tables

        return Dataset(
            *tables.load(paths, reading, features, wanted, quiet, featurizer, n_jobs, opened)
        )
    refuse_table_options(paths, kind, reading | features)
    if kind == "store":
        made = store.open_store(paths[0])
        return Dataset(made, made.y, made.weights, _featurizer_of(paths[0]))
    from hogwild.data.svmlight.reader import load_svmlight

    with files.opened(paths, quiet) as sources:
        return Dataset(*load_svmlight(sources, None, dtype, bool(reading.get("multilabel"))))


def _featurizer_of(folder: str) -> Any:
    from hogwild.model_file import load_model

    path = Path(folder) / store.FEATURIZER
    return load_model(path) if path.exists() else None


def check_features(path: str, dataset: Dataset, featurizer: Any) -> None:
    """Raise unless the data's columns mean what those of a model with `featurizer` do."""
    ours, theirs = featurizer, dataset.featurizer
    if ours is None and theirs is not None:
        raise ValueError(f"{path} holds a table, but the model was trained on numbered features")
    if ours is not None and theirs is None:
        raise ValueError(f"the model was trained on a table, and {path} is not one; give --format")
    if ours is not theirs and _identity(ours) != _identity(theirs):
        raise ValueError(
            f"{path} has other features than the model; give the table that it came from"
        )


def _identity(featurizer: Any) -> Any:
    known = featurizer.vocabulary_
    vocabulary = known and (known.keys.tobytes(), known.counts.tobytes(), known.n_rows)
    return featurizer.layout_.__reduce__(), featurizer.n_features, vocabulary


def convert(
    data: Sequence[str], output: str, reading: Options, features: Options, dtype: str, quiet: bool
) -> tuple[int, int, int]:
    """The numbers of rows, features and non-zeros."""
    kind = files.kind_of(data, reading)
    if kind == "table":
        from hogwild.cli import tables

        return tables.convert(data, output, reading, features, quiet)
    refuse_table_options(data, kind, reading | features)
    with files.opened(data, quiet) as sources:
        multilabel = bool(reading.get("multilabel"))
        made = store.convert(sources, output, dtype=dtype, multilabel=multilabel)
    return *made.shape, len(made.matrix.values)
