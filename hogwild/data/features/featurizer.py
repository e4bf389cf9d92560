"""The scikit-learn transformer."""

import functools
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils._param_validation import Interval

from hogwild.data.features import cells, names, roles, vocabulary
from hogwild.data.features.layout import Cells, Layout, each_column, numbers
from hogwild.data.features.ragged import drained
from hogwild.data.features.rows import Entries, scan
from hogwild.data.features.weighing import NO_SLOTS, Arrays, weigh, weigh_one
from hogwild.data.matrix import Matrix
from hogwild.data.validation import MAX_FEATURES, csr
from hogwild.kernels.threads import available_threads

MAX_NGRAMS, MAX_CROSSES, MAX_CROSSED = 5, 1_000, 8
_ROLES = {"text": "text", "categorical": "categorical", "numeric": "numeric", "ignore": "ignored"}


class Featurizer(TransformerMixin, BaseEstimator):
    """Strings, or a table from pandas, polars or Arrow, as a CSR matrix of float32.

    Text gives the tf-idf of its words and of runs of up to `ngrams` words. A category gives one
    feature. A number gives its scaled value and its quantile bin. `text`, `categorical`, `numeric`
    and `ignore` name columns, and the roles of the others are inferred and kept in `roles_`.
    Each of `crosses` is a list of columns whose values give one feature together.

    Fitting keeps the features that `min_count` rows hold, most frequent first. With `n_features`
    they are hashed to that many columns instead, and no fitting is needed. See docs/features.md.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{role: [str, "array-like", None] for role in _ROLES},
        "ngrams": [Interval(Integral, 1, MAX_NGRAMS, closed="both")],
        "crosses": ["array-like", None],
        "min_count": [Interval(Integral, 1, None, closed="left")],
        "n_features": [Interval(Integral, 1, MAX_FEATURES, closed="both"), None],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        text: Any = None,
        categorical: Any = None,
        numeric: Any = None,
        ignore: Any = None,
        ngrams: int = 2,
        crosses: Any = None,
        min_count: int = 2,
        n_features: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.text = text
        self.categorical = categorical
        self.numeric = numeric
        self.ignore = ignore
        self.ngrams = ngrams
        self.crosses = crosses
        self.min_count = min_count
        self.n_features = n_features
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit_whole(*cells.columns_of(X), None)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> sparse.csr_matrix:
        return self._fit_transform(*cells.columns_of(X))

    def _fit_transform(self, columns: dict[str, Any], is_table: bool) -> sparse.csr_matrix:
        """Empties `columns`. If nothing else holds the cells, features take over their memory."""
        scanned: list[Entries] = []
        self._fit_whole(columns, is_table, scanned)
        room, n_threads = sum(len(piece.codes) for piece in scanned), available_threads(self.n_jobs)
        slots = self._slots(n_threads)
        return _as_scipy(*weigh(drained(scanned), room, slots, self._width(), n_threads))

    def fit_batches(self, batches: Iterable[Any]) -> Self:
        """As `fit` on all the batches together, with few in memory. They are gone through twice."""
        if iter(batches) is batches:
            raise TypeError("fit_batches reads its batches twice, so it cannot take an iterator")
        first = next(iter(batches), None)
        if first is None:
            raise ValueError("there are no rows to fit")
        columns, is_table = cells.columns_of(first)
        layout = self._plan(columns, is_table, (cells.columns_of(X)[0] for X in batches))
        return self._learn(
            layout, is_table, (layout.read(cells.columns_of(X)[0], self.n_jobs) for X in batches)
        )

    def transform(self, X: Any) -> sparse.csr_matrix:
        return _as_scipy(*self._transform(X))

    def _as_matrix(self, X: Any) -> Matrix:
        return csr(*self._transform(X))

    def _transform(self, X: Any) -> Arrays:
        columns, is_table = cells.columns_of(X)
        if hasattr(self, "layout_"):
            layout = self.layout_
        elif self.n_features is None:
            raise NotFittedError("this Featurizer is not fitted: call fit, or set n_features")
        else:
            layout = self._plan(columns, is_table, None)
        if not is_table and len(layout.used) == 1:
            columns = {layout.used[0]: columns[cells.LONE_COLUMN]}
        rows = layout.read(columns, self.n_jobs)
        if rows.n_rows == 1:
            return weigh_one(scan(layout, rows, 1)[0], self._slots(1), self._width())
        n_threads = available_threads(self.n_jobs)
        pieces = (scan(layout, part, n_threads)[0] for part in layout.split(rows, vocabulary.CHUNK))
        return weigh(pieces, layout.size(rows), self._slots(n_threads), self._width(), n_threads)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if not hasattr(self, "layout_") and self.n_features is None:
            raise NotFittedError("this Featurizer is not fitted: call fit, or set n_features")
        return np.array(self.names_of(range(self._width())), object)

    def names_of(self, columns: Iterable[int]) -> list[str]:
        """The names of some columns of the output. Hashed ones have only their numbers."""
        known = getattr(self, "vocabulary_", None)
        if known is None:
            return [f"hash{column}" for column in columns]
        text, ends = known.text.tobytes(), known.ends
        return [names.readable(text[ends[column] : ends[column + 1]]) for column in columns]

    @property
    def roles_(self) -> dict[str, str]:
        return dict(self.layout_.role_of)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.string = inputs.categorical = inputs.allow_nan = inputs.one_d_array = True
        tags.requires_fit = self.n_features is None
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _fit_whole(
        self, columns: dict[str, Any], is_table: bool, scanned: list[Entries] | None
    ) -> None:
        for name in columns.keys() - _listed(self.ignore):
            columns[name] = cells.as_arrow(columns[name])
        layout = self._plan(columns, is_table, [columns])
        pieces = layout.split(layout.read(columns, self.n_jobs), vocabulary.CHUNK)
        columns.clear()
        self._learn(layout, is_table, drained(pieces), scanned)

    def _plan(
        self,
        columns: Mapping[str, Any],
        is_table: bool,
        batches: Iterable[Mapping[str, Any]] | None,
    ) -> Layout:
        """Settle roles and scales, from a sample of `batches` if there are any."""
        self._validate_params()
        given, crosses = self._given_roles(columns), self._crosses()
        if not is_table and not given:
            if roles.holds_numbers(cells.as_arrow(columns[cells.LONE_COLUMN][:1])):
                raise ValueError("X is one column of numbers: give it as a table of one column")
            given[cells.LONE_COLUMN] = "text"
        unsettled = [name for name in columns if given.get(name, "numeric") == "numeric"]
        judged = (
            {name: cells.as_arrow(batch[name]) for name in unsettled}
            for batch in batches or [columns]
        )
        sample = roles.sample(judged) if unsettled and batches else next(judged)
        hashing = self.n_features is not None
        by_type = functools.partial(roles.infer_for_hashing, fitting=batches is not None)
        judge = by_type if hashing else roles.infer
        inferred = each_column(
            judge, {k: v for k, v in sample.items() if k not in given}, self.n_jobs
        )
        role_of = {name: given.get(name) or inferred[name] for name in columns}
        if set(role_of.values()) <= {"ignored"}:
            raise ValueError("the table has no columns to make features of")
        scales = {
            name: roles.fixed_scale(role)
            if hashing
            else roles.scale(numbers(name, role, sample[name], is_sample=True))
            for name, role in role_of.items()
            if role in roles.NUMBERS
        }
        return Layout(role_of, scales, crosses, int(self.ngrams))

    def _given_roles(self, columns: Mapping[str, Any]) -> dict[str, str]:
        given: dict[str, str] = {}
        for parameter, role in _ROLES.items():
            for name in _listed(getattr(self, parameter)):
                if name not in columns and not (role == "ignored" and self.n_features):
                    raise ValueError(
                        f"{parameter} names {name!r}, but the columns are {list(columns)}"
                    )
                if given.setdefault(name, role) != role:
                    raise ValueError(f"column {name!r} is named as {given[name]} and as {role}")
        return given

    def _crosses(self) -> list[list[str]]:
        crosses = [] if self.crosses is None else self.crosses
        if len(crosses) > MAX_CROSSES:
            raise ValueError(f"there are {len(crosses):,} crosses; the limit is {MAX_CROSSES:,}")
        distinct = {tuple(sorted(set(_listed(cross)))): cross for cross in crosses}
        for columns, cross in distinct.items():
            if not 2 <= len(columns) <= MAX_CROSSED:
                raise ValueError(
                    f"a cross is a list of 2 to {MAX_CROSSED} different columns, not {cross!r}"
                )
        return [list(columns) for columns in distinct]

    def _learn(
        self,
        layout: Layout,
        is_table: bool,
        batches: Iterable[Cells],
        scanned: list[Entries] | None = None,
    ) -> Self:
        n_threads = available_threads(self.n_jobs)
        known = None
        if self.n_features is None:
            known = vocabulary.learn(layout, batches, int(self.min_count), n_threads, scanned)
        elif scanned is not None:
            scanned += (scan(layout, rows, n_threads)[0] for rows in batches)
        self.layout_, self.vocabulary_ = layout, known
        for name in "feature_names_in_", "n_features_in_":
            self.__dict__.pop(name, None)
        if is_table:
            self.feature_names_in_ = np.array(list(layout.role_of), object)
            self.n_features_in_ = len(layout.role_of)
        return self

    def _width(self) -> int:
        known = getattr(self, "vocabulary_", None)
        if known is None and self.n_features is None:
            raise NotFittedError("this Featurizer has no vocabulary: call fit, or set n_features")
        return int(self.n_features or 0) if known is None else len(known)

    def _slots(self, n_threads: int) -> np.ndarray:
        known = getattr(self, "vocabulary_", None)
        return NO_SLOTS if known is None else known.slots(n_threads)


def _as_scipy(indptr: Any, indices: Any, values: Any, width: int) -> sparse.csr_matrix:
    indptr = indptr.astype(np.int32) if len(values) <= MAX_FEATURES else indptr
    return sparse.csr_matrix((values, indices, indptr), shape=(len(indptr) - 1, width))


def _listed(columns: Any) -> list[str]:
    if columns is None:
        return []
    return (
        list(map(str, columns))
        if np.iterable(columns) and not isinstance(columns, str)
        else [str(columns)]
    )
