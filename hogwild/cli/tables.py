"""Raw tables for the commands: their options, their features and their labels."""

from collections.abc import Sequence
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.cli import files, options
from hogwild.cli.reading import Tables
from hogwild.data import store, tables
from hogwild.data.features import cells
from hogwild.data.features.featurizer import Featurizer
from hogwild.data.tables import Batch, Table, labels
from hogwild.model_file import save_model

Options = dict[str, Any]
_LISTS = ("text", "categorical", "numeric", "ignore")


def _featurizer(source: Tables, features: Options, n_jobs: int | None) -> Featurizer:
    def columns(text: str) -> list[str]:
        return [text] if text in source.first.names else text.split(",")

    parameters: Options = features | {
        role: [name for text in features[role] for name in columns(text)]
        for role in features.keys() & _LISTS
    }
    if "crosses" in features:
        parameters["crosses"] = [text.split(",") for text in features["crosses"]]
    featurizer = Featurizer(**parameters, n_jobs=n_jobs)
    featurizer._validate_params()
    featurizer._given_roles(dict.fromkeys(source.first.columns))
    featurizer.reading_ = source.reading
    return featurizer


def load(
    paths: Sequence[str],
    reading: Options,
    features: Options,
    wanted: str | None,
    quiet: bool,
    featurizer: Featurizer | None,
    n_jobs: int | None,
    opened: Tables | None,
) -> tuple[Any, ...]:
    """The fields of a `Dataset`."""
    if featurizer is None:
        source = opened or Tables(paths, reading, quiet)
        featurizer = _featurizer(source, features, n_jobs)
    elif features:
        raise click.UsageError(
            f"{options.flag(min(features))} cannot change the features of --init"
        )
    else:
        source = for_model(paths, reading, quiet, featurizer, unlabelled=False)
    if wanted:
        source.need_label()
    rows, y = joined(list(source.batches()), wanted)
    columns, weights, n_rows = cells.columns_of(rows.X)[0], rows.weights, len(rows.X)
    del rows  # so that cells can go as their features are made
    with (
        files.bar(f"making features of {n_rows:,} rows", quiet, bar_format="{desc}"),
        source.placing_errors(),
    ):
        is_fitted = hasattr(featurizer, "layout_")
        X = featurizer.transform(columns) if is_fitted else featurizer._fit_transform(columns, True)
    return X, y, weights, featurizer.set_params(n_jobs=None)


def for_model(
    paths: Sequence[str], reading: Options, quiet: bool, featurizer: Any, unlabelled: bool = True
) -> Tables:
    trained = getattr(featurizer, "reading_", None)
    return Tables(paths, reading, quiet, featurizer.layout_.used, trained, unlabelled)


def joined(parts: list[tuple[Table, Batch]], wanted: str | None) -> tuple[Batch, Any]:
    """All the rows, and their labels as an estimator takes them."""
    rows = tables.joined([batch for _, batch in parts])
    if wanted is None:
        return rows, None
    if wanted == "numbers" or _are_numbers_with_gaps(rows.labels):
        return rows, np.concatenate([table.numeric_labels(batch) for table, batch in parts])
    return rows, labels.decode(rows.labels, fractions=wanted == "either")


def _are_numbers_with_gaps(column: Any) -> bool:
    """Among names, "NA" is a class. Among numbers it is a label that is missing."""
    if pa.types.is_nested(column.type):
        return False
    try:
        is_number = np.isfinite(cells.as_numbers(pc.unique(column)))
    except ValueError:
        return False
    return 1 < is_number.sum() < len(is_number)


def truth(table: Table, batch: Batch, model: Any) -> tuple[Any, np.ndarray | None]:
    """The labels to judge a model by, and weights that are 0 where a row has none."""
    if batch.labels is None:
        return None, None
    present = batch.labels.is_valid().to_numpy(zero_copy_only=False)
    if not hasattr(model, "classes_"):
        y = table.numeric_labels(batch)
        present = np.isfinite(y)
    elif model.multilabel_:
        y = labels.as_lists(batch.labels).to_pylist()
    elif pa.types.is_nested(batch.labels.type):
        row = pc.index(pc.greater(pc.list_value_length(batch.labels), 1), True).as_py()
        if row >= 0:
            table.refuse(batch.first_row + row, "there are many labels, and the model predicts one")
        y = np.array([row[0] if row else None for row in batch.labels.to_pylist()], object)
        present = y != None  # noqa: E711
    else:
        known = (
            batch.labels
            if model.classes_.dtype.kind in "OU"
            else cells.without_missing(batch.labels)
        )
        y, present = (
            known.to_numpy(zero_copy_only=False),
            known.is_valid().to_numpy(zero_copy_only=False),
        )
    return y, present * (1.0 if batch.weights is None else np.nan_to_num(batch.weights))


def convert(
    paths: Sequence[str], output: str, reading: Options, features: Options, quiet: bool
) -> tuple[int, int, int]:
    """The numbers of rows, features and non-zeros. Memory holds the vocabulary and a batch."""
    source = Tables(paths, reading, quiet)
    source.need_label()
    featurizer = _featurizer(source, features, None)
    with store.writing(output, "float32") as writer, source.placing_errors():
        featurizer.fit_batches(source)
        save_model(featurizer, writer.folder / store.FEATURIZER)
        with labels.saving(writer.folder / store.TARGETS) as add_labels:
            for table, batch in source.batches("writing"):
                if _are_numbers_with_gaps(batch.labels):
                    table.numeric_labels(batch)  # which names the line
                X = featurizer.transform(batch.X)
                writer.add(np.diff(X.indptr), X.indices, X.data, X.shape[1])
                add_labels(batch.labels, batch.weights)
    return writer.header["rows"], writer.header["features"], writer.header["entries"]
