"""`hogwild train --user --item`, and what uses its model."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import click
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hogwild.cli import files, metrics, models, options, tables
from hogwild.cli.datasets import Options
from hogwild.completion.estimator import MatrixCompletion
from hogwild.data.tables import Batch, Table, labels
from hogwild.kernels.waiting import clock
from hogwild.model_file import save_model

_TESTED_ITEMS = 10


def train(
    user: str | None,
    item: str | None,
    data: Sequence[str],
    output: str,
    reading: Options,
    features: Options,
    test: Sequence[str],
    dtype: str,
    quiet: bool,
    as_json: bool,
    **parameters: Any,
) -> None:
    if (
        user is None
        or item is None
        or user == item
        or {user, item} & {reading.get("label"), reading.get("weight")}
    ):
        raise click.UsageError("a recommender needs --user and --item, each a column of its own")
    model, given = MatrixCompletion(), options.given(parameters)
    options.refuse_others(given | features, model.get_params(), "a recommender")
    model.set_params(**given, verbose=int(files.shows_progress(quiet)))._validate_params()
    files.check_outputs(output, None, [*data, *test])
    source = _open(data, reading, quiet, [user, item])
    parts = list(source.batches())
    rows, ratings = tables.joined(parts, "numbers" if "label" in reading else None)
    pairs = pa.table({name: _ids(parts, name) for name in (user, item)})

    def save() -> None:
        model.reading_ = source.reading
        save_model(model.set_params(verbose=0), output)

    started = clock()
    try:
        model.fit(pairs, ratings, rows.weights)
    except KeyboardInterrupt:
        if hasattr(model, "history_"):
            save()
            click.echo(f"\nsaved the best model of {model.n_iter_} epochs to {output}", err=True)
        raise
    save()
    facts: dict[str, Any] = {"rows": len(pairs), **sizes(model), "epochs": model.n_iter_}
    facts |= {"seconds": clock() - started, "model": output}
    if test:
        judge = _ratings if model.has_ratings_ else _ranks
        facts["test"] = judge(model, _pairs(model, test, reading, quiet))
    files.report(facts, as_json)


def sizes(model: Any) -> dict[str, Any]:
    learned = "ratings" if model.has_ratings_ else "ranking"
    return {"users": len(model.users_), "items": len(model.items_), "learned": learned}


def _open(
    paths: Sequence[str], reading: Options, quiet: bool, columns: list[str], **more: Any
) -> tables.Tables:
    if files.kind_of(paths, reading, more.get("trained", {}).get("format")) != "table":
        raise ValueError(f"a recommender needs a table; give the --format of {paths[0]}")
    return tables.Tables(paths, reading, quiet, columns, **more)


def _ids(parts: list[tuple[Table, Batch]], name: str) -> np.ndarray:
    pieces = [labels.tidy(batch.X[name].combine_chunks()) for _, batch in parts]
    for ids, (table, batch) in zip(pieces, parts, strict=True):
        if pa.types.is_nested(ids.type):
            raise ValueError(f"{table.name}: column {name!r} holds lists, and not ids")
        if ids.null_count:
            row = batch.first_row + pc.index(ids.is_null(), True).as_py()
            table.refuse(row, f"the id, in column {name!r}, is missing")
    return labels.decode(labels.joined(pieces), fractions=False)


def _like(known: np.ndarray, ids: Any) -> np.ndarray:
    """Tidy strings as ids of the model's type. Those that cannot be such ids are one stranger."""
    ids = ids.fill_null("")
    if isinstance(known[0], str):
        return ids.to_numpy(zero_copy_only=False)
    places = pc.index_in(ids, pa.array(list(map(str, known.tolist())), ids.type))
    stranger = min(int(known.min()), 0) - 1
    return np.array([*known.tolist(), stranger])[places.fill_null(len(known)).to_numpy()]


def _pairs(
    model: Any, paths: Sequence[str], reading: Options, quiet: bool
) -> Iterator[tuple[Any, ...]]:
    """Each batch's pairs, as strings, and its ratings and weights, or None."""
    if not hasattr(model, "feature_names_in_"):
        raise ValueError("the model's users and items came in columns with no names to look for")
    names, trained = list(model.feature_names_in_), getattr(model, "reading_", {})
    source = _open(paths, reading, quiet, names, trained=trained, unlabelled=True)
    for table, batch in source.batches("predicting"):
        columns = [labels.tidy(batch.X[name].combine_chunks()) for name in names]
        ratings, weights = tables.truth(table, batch, model)
        yield pa.table(columns, names), ratings, batch.weights if weights is None else weights


def _ratings(model: Any, batches: Iterator[tuple[Any, ...]], write: bool = False) -> Options:
    tally, n_rows = metrics.Regression(), 0
    for pairs, ratings, weights in batches:
        ids = _like(model.users_, pairs[0]), _like(model.items_, pairs[1])
        predicted, n_rows = model.predict(pa.table(ids, pairs.column_names)), n_rows + len(pairs)
        if write:
            files.write_lines(list(map(repr, predicted.tolist())))
        if ratings is not None and (kept := weights > 0).any():
            tally.add(predicted[kept], ratings[kept], weights[kept])
    return {"rows": n_rows, **tally.report()}


def _ranks(model: Any, batches: Iterator[tuple[Any, ...]]) -> Options:
    """Means over the users. A pair of weight 0 is no choice."""
    pairs = pa.concat_tables(
        pairs if weights is None else pairs.filter(weights != 0) for pairs, _, weights in batches
    )
    if not len(pairs):
        raise ValueError("every weight of the test's rows is 0")
    user, item = pairs.column_names
    groups = pairs.group_by(user).aggregate([(item, "distinct")])
    best, _ = model.recommend(_like(model.users_, groups[user]), _TESTED_ITEMS)
    chosen = list(map(set, groups[f"{item}_distinct"].to_pylist()))
    hits = np.array(
        [[str(i) in own for i in row] for row, own in zip(best.tolist(), chosen, strict=True)]
    )
    counts, gains = np.array(list(map(len, chosen))), 1 / np.log2(np.arange(best.shape[1]) + 2)
    ideal = gains.cumsum()[np.minimum(counts, len(gains)) - 1]
    return {
        "rows": len(pairs),
        f"ndcg@{len(gains)}": np.mean(hits @ gains / ideal),
        f"recall@{len(gains)}": np.mean(hits.sum(axis=1) / counts),
    }


def predict(model: Any, paths: Sequence[str], reading: Options, quiet: bool) -> Options:
    return _ratings(model, _pairs(model, paths, reading, quiet), write=True)


def recommend(model: str, users: Sequence[str], k: int, as_json: bool) -> None:
    _, estimator = models.load(model)
    if not isinstance(estimator, MatrixCompletion):
        raise ValueError(f"{model} is no recommender; train one with --user and --item")
    ids = _like(estimator.users_, labels.tidy(pa.array(users)))
    for place in np.flatnonzero(estimator._user_index.places(ids) < 0).tolist():
        warnings.warn(f"the user {users[place]!r} is unknown, and gets popular items", stacklevel=1)
    items, scores = estimator.recommend(ids, k)
    found = {
        user: [(item, score) for item, score in zip(*row, strict=True) if score > -np.inf]
        for user, *row in zip(users, items.tolist(), scores.tolist(), strict=True)
    }
    if as_json:
        lists = {user: [{"item": i, "score": s} for i, s in best] for user, best in found.items()}
        files.report(lists, as_json)
        return
    files.write_lines(
        [
            f"{files.cell(user)},{files.cell(item)},{score:.6g}"
            for user, best in found.items()
            for item, score in best
        ]
    )
