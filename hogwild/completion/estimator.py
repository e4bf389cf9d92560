"""`MatrixCompletion`. docs/completion.md describes its parameters and attributes."""

import math
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted

from hogwild.completion import ids, trainer
from hogwild.completion.trainer import Trainer
from hogwild.data import validation
from hogwild.data.targets import numbers
from hogwild.engine.estimator import EngineEstimator
from hogwild.engine.progress import Progress
from hogwild.kernels import sums

_MAX_HELD_OUT = 100_000  # enough to see a change of 0.1% between two epochs
_MIN_HELD_OUT = 20  # fewer say nothing, so the training error stops the fit instead
_BLOWN_UP = 1.5  # times the first training error
_FLOATS_PER_BATCH = 1 << 22
_LAST_EPOCH = 0.5  # of the usual step, to settle the noise as the held-out ratings join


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
        progress, rng = Progress(self.verbose), self._rng()
        if sparse.issparse(X) and y is not None:
            raise ValueError("a sparse matrix holds the ratings already, so y must be None")
        users, items, y = validation.cells(X) if sparse.issparse(X) else (*ids.columns(X), y)
        ratings = numbers(y, len(users))
        if not len(ratings):
            raise ValueError("there are no ratings")
        with self._unchanged_on_error():
            resources, self.rated_ = self._resources(), np.empty((2, len(ratings)), np.int32)
            self.users_, user_counts = ids.number(users, self.rated_[0], resources.real_threads)
            self.items_, item_counts = ids.number(items, self.rated_[1], resources.real_threads)
            self.rating_range_ = np.array([ratings.min(), ratings.max()])
            self.mean_ = float(ratings.mean())
            ratings -= self.mean_
            self.scale_ = (
                math.sqrt(sums.norms(ratings, 0.0, resources.real_threads)[1] / len(ratings)) or 1.0
            )
            scaled = np.divide(ratings, self.scale_, out=np.empty(len(ratings), np.float32))
            counts = user_counts, item_counts
            run = Trainer(self.rated_, counts, self.rank, self.alpha, resources, rng)
            with np.errstate(all="ignore"):
                self.n_iter_ = self._train(run, scaled, progress, rng)
            self._adopt(run)
            self.history_ = progress.history
        return self

    def _train(
        self, run: Trainer, ratings: np.ndarray, progress: Progress, rng: np.random.Generator
    ) -> int:
        size = min(int(self.validation_fraction * len(ratings)), _MAX_HELD_OUT)
        holding = self.tol is not None and size >= _MIN_HELD_OUT
        drawn = rng.choice(
            len(ratings), min(2 * size if holding else _MAX_HELD_OUT, len(ratings)), replace=False
        )
        held, watched = (drawn[:size], drawn[size:]) if holding else (drawn, drawn)
        held_out, training = (run.ends[held], ratings[held]), (run.ends[watched], ratings[watched])
        if holding:
            ratings[held] = np.nan
        errors: list[float] = []
        start, best = run.rmse(*training), run.engine.table.copy()
        with progress.epochs(self.max_iter) as epochs:
            for epoch in epochs:
                last = epoch == self.max_iter or self._has_stalled(errors)
                if last:
                    ratings[held] = held_out[1]
                    run.engine.table[:] = best
                run.epoch(ratings, _LAST_EPOCH if last else 1.0)
                error = run.rmse(*training)
                if not error <= _BLOWN_UP * max(start, 1.0):
                    run.back_off(best)
                    continue
                errors.append(run.rmse(*held_out))
                unseen = errors[-1] if holding and not last else math.nan
                progress.record(epoch, self.scale_ * error, math.nan, self.scale_ * unseen)
                if last:
                    break
                if not holding or errors[-1] == min(errors):
                    best[:] = run.engine.table
        if self.tol is not None and not self._has_stalled(errors[:-1]):
            message = f"Stopped after {epoch} epochs with the error still falling. Raise max_iter."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return epoch

    def _has_stalled(self, errors: list[float]) -> bool:
        earlier, recent = errors[: -self.n_iter_no_change], errors[-self.n_iter_no_change :]
        return (
            self.tol is not None
            and len(earlier) > 2
            and min(earlier) - min(recent) <= self.tol * min(recent)
        )

    def _adopt(self, run: Trainer) -> None:
        users, items = run.rows()
        root = np.float32(math.sqrt(self.scale_))
        self.user_factors_, self.item_factors_ = (
            users[:, : self.rank] * root,
            items[:, : self.rank] * root,
        )
        self.user_bias_ = users[:, self.rank].astype(float) * self.scale_
        self.item_bias_ = items[:, self.rank + 1].astype(float) * self.scale_
        self.plan_ = run.engine.plan
        self._record_work(run.engine.ticks / len(run.ends), run.engine.merged_floats, len(run.ends))
        self._seen: sparse.csr_array | None = None

    def predict(self, X: Any) -> np.ndarray:
        """Ratings within the range that was seen. An unknown user or item adds nothing."""
        check_is_fitted(self)
        users, items = validation.cells(X)[:2] if sparse.issparse(X) else ids.columns(X)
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
        rank, root = self.item_factors_.shape[1], math.sqrt(self.scale_)
        design = np.column_stack([self.item_factors_[items] / root, np.ones(len(items))])
        ridge = np.diag(
            trainer.penalties(self.alpha, np.array(len(items))) * trainer.lane_penalties(rank)
        )
        residuals = (ratings - self.mean_ - self.item_bias_[items]) / self.scale_
        row = np.linalg.solve(design.T @ design + ridge, design.T @ residuals)

        rated = self.rated_[:, self.rated_[0] != place]
        if place < 0:
            place = np.searchsorted(self.users_, user[0])
            self.users_ = np.concatenate([self.users_[:place], user, self.users_[place:]])
            self.user_factors_ = np.insert(self.user_factors_, place, 0, axis=0)
            self.user_bias_ = np.insert(self.user_bias_, place, 0)
            rated[0] += rated[0] >= place
        self.user_factors_[place], self.user_bias_[place] = (
            row[:rank] * root,
            row[rank] * self.scale_,
        )
        self.rated_ = np.concatenate(
            [rated, [np.full(len(items), place), items]], axis=1, dtype=np.int32
        )
        self._seen = None
        return self


def _batches(n_rows: int, floats_per_row: int) -> list[slice]:
    size = max(1, _FLOATS_PER_BATCH // floats_per_row)
    return [slice(start, start + size) for start in range(0, n_rows, size)]
