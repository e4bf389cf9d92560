"""`MatrixCompletion`. docs/completion.md describes its parameters and attributes."""

import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from hogwild.completion import ids
from hogwild.completion.ratings import RatingTrainer, fold_in
from hogwild.completion.trainer import PatientLoop, Settings, Trainer
from hogwild.data import validation
from hogwild.data.targets import numbers
from hogwild.engine.estimator import EngineEstimator
from hogwild.engine.loop import Loop
from hogwild.engine.progress import Progress

_FLOATS_PER_BATCH = 1 << 22


class MatrixCompletion(RegressorMixin, EngineEstimator):
    """Predicts a rating as mean + user bias + item bias + user factors · item factors.

    Ratings may be on any scale. The fit stops when the error on a held-out share of them has gained
    less than `tol` in `n_iter_no_change` epochs; a last epoch then takes in those ratings too.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **EngineEstimator._parameter_constraints,
        "rank": [Interval(Integral, 1, None, closed="left")],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        rank: int = 32,
        *,
        alpha: float = 5.0,
        mode: str = "hogwild",
        hot_features: int | str = "auto",
        n_jobs: int | None = None,
        tol: float | None = 1e-3,
        max_iter: int = 200,
        validation_fraction: float = 0.05,
        n_iter_no_change: int = 2,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    rank: int
    alpha: float
    validation_fraction: float
    n_iter_no_change: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """X holds (user, item) pairs and y their ratings, or X is a sparse users × items matrix."""
        self._validate_params()
        progress = Progress(self.verbose)
        if sparse.issparse(X) and y is not None:
            raise ValueError("a sparse matrix holds the ratings already, so y must be None")
        users, items, y = validation.cells(X) if sparse.issparse(X) else (*ids.columns(X), y)
        values = numbers(y, len(users))
        if not len(values):
            raise ValueError("there are no ratings")
        with self._unchanged_on_error():
            self.__dict__.pop("feature_names_in_", None)
            if (names := ids.column_names(X)) is not None:
                self.feature_names_in_ = names
            settings = self._settings()
            n_threads = settings.resources.real_threads
            self.rated_ = np.empty((2, len(values)), np.int32)
            self.users_, user_counts = ids.number(users, self.rated_[0], n_threads)
            self.items_, item_counts = ids.number(items, self.rated_[1], n_threads)
            self.rating_range_ = np.array([values.min(), values.max()])
            run = RatingTrainer(self.rated_, (user_counts, item_counts), values, settings)
            self.mean_, self.scale_ = run.mean, run.scale
            loop = self._loop(run, progress)
            try:
                finished = run.run(loop)
            except KeyboardInterrupt:
                if loop.n_iter:
                    self._adopt(run, loop)
                raise
            self._adopt(run, loop)
        if not finished:
            message = f"Stopped after {loop.n_iter} epochs while still improving. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _settings(self) -> Settings:
        held_share = 0.0 if self.tol is None else self.validation_fraction
        return Settings(self.rank, self.alpha, held_share, self._resources(), self._rng())

    def _loop(self, run: Trainer, progress: Progress) -> Loop:
        """All epochs but the last. With no `tol` its patience never ends."""
        patience = self.max_iter if self.tol is None else self.n_iter_no_change
        return PatientLoop(run, progress, self.tol, self.max_iter - 1, patience, self.tol or 0.0)

    def _adopt(self, run: Trainer, loop: Loop) -> None:
        self.user_factors_, self.item_factors_, self.user_bias_, self.item_bias_ = run.factors()
        self.plan_, self.n_iter_, self.history_ = (
            run.engine.plan,
            loop.n_iter,
            loop.progress.history,
        )
        self._record_work(run.engine.ticks / run.n_terms, run.engine.merged_floats, run.n_terms)
        self._seen: sparse.csr_array | None = None

    def predict(self, X: Any) -> np.ndarray:
        """Ratings within the range that was seen. An unknown user or item adds nothing."""
        check_is_fitted(self)
        users, items = (
            validation.cells(X)[:2]
            if sparse.issparse(X)
            else ids.columns(X, getattr(self, "feature_names_in_", None))
        )
        users, items = (
            ids.look_up(users, self.users_, "user"),
            ids.look_up(items, self.items_, "item"),
        )
        result = (
            self.mean_
            + self.user_bias_[users] * (users >= 0)
            + self.item_bias_[items] * (items >= 0)
        )
        both = np.flatnonzero((users >= 0) & (items >= 0))
        for batch in _batches(len(both), 64 * self.user_factors_.shape[1]):
            rows = both[batch]
            result[rows] += np.einsum(
                "ij,ij->i", self.user_factors_[users[rows]], self.item_factors_[items[rows]]
            )
        return np.clip(result, *self.rating_range_)

    def recommend(
        self, users: Any, k: int = 10, *, exclude_seen: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's k best items and their scores, best first: two arrays of shape (users, k).

        An unknown user gets the items with the highest bias. Where too few items are unseen, a row
        ends in items with a score of −inf. One user, not in a list, gives two arrays of shape (k,).
        """
        check_is_fitted(self)
        if k < 1:
            raise ValueError(f"k must be 1 or more, not {k}")
        if np.isscalar(users):
            items, scores = self.recommend([users], k, exclude_seen=exclude_seen)
            return items[0], scores[0]
        places = ids.look_up(ids.clean(users, "user"), self.users_, "user")
        n_items, known = len(self.items_), places >= 0
        k = min(k, n_items)
        best, scores = np.empty((len(places), k), np.intp), np.empty((len(places), k))
        for batch in _batches(len(places), n_items):
            table = (self.user_factors_[places[batch]] * known[batch, None]) @ self.item_factors_.T
            table += self.item_bias_.astype(table.dtype)
            if exclude_seen:
                rows, seen = self._seen_items()[places[batch]].nonzero()
                table[rows[known[batch][rows]], seen[known[batch][rows]]] = -np.inf
            top = np.argpartition(table, n_items - k, axis=1)[:, n_items - k :]
            best[batch] = np.take_along_axis(
                top, np.argsort(-np.take_along_axis(table, top, 1), axis=1), 1
            )
            scores[batch] = np.take_along_axis(table, best[batch], 1)
        return self.items_[best], scores + (self.mean_ + self.user_bias_[places] * known)[:, None]

    def _seen_items(self) -> sparse.csr_array:
        if getattr(self, "_seen", None) is None:
            marks = np.ones(self.rated_.shape[1], bool)
            self._seen = sparse.csr_array(
                (marks, tuple(self.rated_)), shape=(len(self.users_), len(self.items_))
            )
        return self._seen

    def fold_in(self, user: Any, items: Any, ratings: Any) -> Self:
        """Add a user, or replace one, from all their ratings. Items stay as they are.

        Items that the model does not know are passed over.
        """
        check_is_fitted(self)
        user = ids.clean([user], "user")
        place = ids.look_up(user, self.users_, "user")[0]
        items = ids.look_up(ids.clean(items, "item"), self.items_, "item")
        ratings, items = numbers(ratings, len(items))[items >= 0], items[items >= 0]
        residuals = ratings - self.mean_ - self.item_bias_[items]
        row = fold_in(self.item_factors_[items], residuals, self.alpha, self.scale_)

        rated = self.rated_[:, self.rated_[0] != place]
        if place < 0:
            place = np.searchsorted(self.users_, user[0])
            self.users_ = np.concatenate([self.users_[:place], user, self.users_[place:]])
            self.user_factors_ = np.insert(self.user_factors_, place, 0, axis=0)
            self.user_bias_ = np.insert(self.user_bias_, place, 0)
            rated[0] += rated[0] >= place
        self.user_factors_[place], self.user_bias_[place] = row
        self.rated_ = np.concatenate(
            [rated, [np.full(len(items), place), items]], axis=1, dtype=np.int32
        )
        self._seen = None
        return self


def _batches(n_rows: int, floats_per_row: int) -> list[slice]:
    size = max(1, _FLOATS_PER_BATCH // floats_per_row)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
