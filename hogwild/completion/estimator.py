"""`MatrixCompletion`. docs/completion.md describes its parameters and attributes."""

import functools
import warnings
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from hogwild.completion import ids, ranking, serving
from hogwild.completion import ratings as rating
from hogwild.completion.choices import Choices
from hogwild.completion.ranking import RankingTrainer
from hogwild.completion.ratings import RatingTrainer
from hogwild.completion.trainer import WARM_UP, Factors, Settings, Trainer
from hogwild.data import validation
from hogwild.data.targets import numbers, sample_weights
from hogwild.engine.estimator import EngineEstimator
from hogwild.engine.loop import Loop
from hogwild.engine.progress import Progress

_LIKING = 1.0  # the log odds that an item is liked, for each standard deviation of its rating
_OF_ONE_FIT = ("feature_names_in_", "_interest", "_user_index", "_item_index")


class MatrixCompletion(RegressorMixin, EngineEstimator):
    """Scores a pair as mean + user bias + item bias + user factors · item factors.

    With ratings, on any scale, the score predicts them. From pairs alone it learns to rank each
    user's items. The fit stops when the error on a held-out share of the pairs has gained less than
    `tol` in each of `n_iter_no_change` epochs; a last epoch then takes in those pairs too.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **EngineEstimator._parameter_constraints,
        "rank": [Interval(Integral, 1, None, closed="left"), None],
        "alpha": [Interval(Real, 0, None, closed="neither")],
        "recommend_by": [StrOptions({"interest", "rating"})],
        "validation_fraction": [Interval(Real, 0, 0.5, closed="right")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        rank: int | None = None,
        *,
        alpha: float = 5.0,
        recommend_by: str = "interest",
        mode: str = "hogwild",
        hot_features: int | str = "auto",
        n_jobs: int | None = None,
        tol: float | None = 1e-3,
        max_iter: int = 200,
        validation_fraction: float = 0.05,
        n_iter_no_change: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._store_parameters(locals())

    rank: int | None
    alpha: float
    recommend_by: str
    validation_fraction: float
    n_iter_no_change: int | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """X holds (user, item) pairs and y their ratings, or X is a sparse users × items matrix.

        With no ratings, or equal ones, it learns to rank, and `sample_weight` may weigh the pairs.
        """
        self._validate_params()
        progress = Progress(self.verbose)
        if sparse.issparse(X) and y is not None:
            raise ValueError("a sparse matrix holds the ratings already, so y must be None")
        users, items, y = validation.cells(X) if sparse.issparse(X) else (*ids.columns(X), y)
        if not len(users):
            raise ValueError("there are no ratings or pairs")
        ratings = None if y is None else numbers(y, len(users))
        lowest, highest = (-np.inf, np.inf) if ratings is None else (ratings.min(), ratings.max())
        ratings = None if lowest == highest else ratings
        if ratings is not None and sample_weight is not None:
            raise ValueError("sample_weight is for pairs with no ratings; pass one or the other")
        weights = _pair_weights(sample_weight, len(users))
        with self._unchanged_on_error():
            self.__dict__ = {k: v for k, v in vars(self).items() if k not in _OF_ONE_FIT}
            if (names := ids.column_names(X)) is not None:
                self.feature_names_in_ = names
            n_threads = self._resources().real_threads
            rated = np.empty((2, len(users)), np.int32)
            self.users_, user_counts = ids.number(users, rated[0], n_threads)
            self.items_, item_counts = ids.number(items, rated[1], n_threads)
            self._choices = Choices(rated)
            self.rating_range_, self.has_ratings_ = np.array([lowest, highest]), ratings is not None
            self._seed = int(self._rng().integers(2**31))
            run: Trainer
            if ratings is None:
                run = self._ranking_trainer(self._choices.weighted(weights))
            else:
                settings = self._settings(RatingTrainer.default_rank)
                run = RatingTrainer(rated, (user_counts, item_counts), ratings, settings)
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

    def _ranking_trainer(self, chosen: sparse.csr_array) -> RankingTrainer:
        return RankingTrainer(chosen, self._settings(RankingTrainer.default_rank))

    def _settings(self, default_rank: int) -> Settings:
        held_share = 0.0 if self.tol is None else self.validation_fraction
        rng = np.random.default_rng(self._seed)
        return Settings(self.rank or default_rank, self.alpha, held_share, self._resources(), rng)

    def _loop(self, run: Trainer, progress: Progress) -> Loop:
        """All epochs but the last. With no `tol` its patience never ends."""
        patience = self.max_iter if self.tol is None else self.n_iter_no_change or run.patience
        min_gain = self.tol or 0.0
        return Loop(run, progress, self.tol, self.max_iter - 1, patience, min_gain, WARM_UP)

    def _adopt(self, run: Trainer, loop: Loop) -> None:
        self.user_factors_, self.item_factors_, self.user_bias_, self.item_bias_ = run.factors()
        self.mean_, self.scale_, self.plan_ = run.mean, run.scale, run.engine.plan
        self.n_iter_, self.history_ = loop.n_iter, loop.progress.history
        self._record_work(run.engine.ticks / run.n_terms, run.engine.merged_floats, run.n_terms)

    @property
    def _factors(self) -> Factors:
        return Factors(self.user_factors_, self.item_factors_, self.user_bias_, self.item_bias_)

    @property
    def _interest(self) -> Factors | None:
        """The factors that rank for a model of ratings. They are learned when first asked for."""
        is_needed = self.has_ratings_ and not self._goes_by_rating
        if is_needed and self.__dict__.get("_interest") is None:
            run = self._ranking_trainer(self._choices.of(np.arange(len(self.users_))))
            run.run(self._loop(run, Progress(self.verbose)))
            self.__dict__["_interest"] = run.factors()
        return self.__dict__.get("_interest")

    @property
    def _goes_by_rating(self) -> bool:
        return self.has_ratings_ and self.recommend_by == "rating"

    @functools.cached_property
    def _user_index(self) -> ids.Index:
        return ids.Index(self.users_, "user")

    @functools.cached_property
    def _item_index(self) -> ids.Index:
        return ids.Index(self.items_, "item")

    def predict(self, X: Any) -> np.ndarray:
        """Ratings within the range that was seen, or scores. An unknown id adds nothing."""
        check_is_fitted(self)
        names = getattr(self, "feature_names_in_", None)
        users, items = validation.cells(X)[:2] if sparse.issparse(X) else ids.columns(X, names)
        places = self._user_index.places(users), self._item_index.places(items)
        return np.clip(
            self.mean_ + serving.pair_scores(self._factors, *places), *self.rating_range_
        )

    def recommend(
        self, users: Any, k: int = 10, *, candidates: Any = None, exclude_seen: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each user's k best items and their scores, best first: two arrays of shape (users, k).

        They come from among `candidates`, if given, less those that the model does not know. An
        unknown user gets the popular items. Where too few items are unseen, a row ends in items
        with a score of −inf. One user, not in a list, gives two arrays of shape (k,).
        """
        check_is_fitted(self)
        places, among = self._user_index.places(users), self._among(candidates)

        def scores(batch: slice) -> np.ndarray:
            table = self._scores(places[batch], among)
            if exclude_seen:
                table[self._choices.of(places[batch])[:, among].nonzero()] = -np.inf
            return table

        best, values = serving.top(scores, len(places), self.items_[among], k)
        if self._goes_by_rating:
            values += (self.mean_ + self.user_bias_[places] * (places >= 0))[:, None]
        return (best[0], values[0]) if np.isscalar(users) else (best, values)

    def _scores(self, users: np.ndarray, items: np.ndarray | slice) -> np.ndarray:
        table = serving.table(self._factors, users, items)
        if self._goes_by_rating:
            return table
        if (interest := self._interest) is not None:
            liked = special.log_expit(table * np.float32(_LIKING / self.scale_))
            table = serving.table(interest, users, items) + liked
            table[users < 0] = interest.item_bias[items]
        return table

    def similar_items(
        self, items: Any, k: int = 10, *, candidates: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each item's k nearest others, by the cosine of their factors, as `recommend` lists."""
        check_is_fitted(self)
        places, among = self._item_index.places(items), self._among(candidates)
        if (places < 0).any():
            unknown = ids.clean(items, "item")[places < 0].tolist()[0]
            raise ValueError(f"the model does not know the item {unknown!r}")
        factors = (self._factors if self._goes_by_rating else self._interest or self._factors).items
        others, directions = np.arange(len(factors))[among], normalize(factors)

        def cosines(batch: slice) -> np.ndarray:
            table = directions[places[batch]] @ directions[among].T
            table[places[batch, None] == others] = -np.inf
            return table

        best, values = serving.top(cosines, len(places), self.items_[among], k)
        return (best[0], values[0]) if np.isscalar(items) else (best, values)

    def _among(self, candidates: Any) -> np.ndarray | slice:
        if candidates is None:
            return slice(None)
        places = self._item_index.places(candidates)
        return np.unique(places[places >= 0])

    def fold_in(
        self, user: Any, items: Any, ratings: Any = None, sample_weight: Any = None
    ) -> Self:
        """Add a user, or replace one, from all their items. Items stay as they are.

        Items that the model does not know are passed over.
        """
        check_is_fitted(self)
        place, items = self._user_index.places([user])[0], self._item_index.places(items)
        if self.has_ratings_ and (ratings is None or sample_weight is not None):
            raise ValueError("a model of ratings needs the user's ratings, and takes no weights")
        ratings = np.ones(len(items)) if ratings is None else numbers(ratings, len(items))
        if not self.has_ratings_ and len(np.unique(ratings)) > 1:
            raise ValueError("the model was trained with no ratings; pass them as sample_weight")
        weights = _pair_weights(sample_weight, len(items))
        weights = np.ones(len(items)) if weights is None else weights
        items, ratings, weights = (each[items >= 0] for each in (items, ratings, weights))

        def row_to_rank(factors: Factors) -> tuple[np.ndarray, float]:
            return ranking.fold_in(factors, items, weights, self._choices.rivals, self.alpha), 0.0

        if self.has_ratings_:
            residuals = ratings - self.mean_ - self.item_bias_[items]
            row = rating.fold_in(self.item_factors_[items], residuals, self.alpha, self.scale_)
        else:
            row = row_to_rank(self._factors)
        if place < 0:
            place, self.users_ = len(self.users_), self._user_index.add(user)
        self.user_factors_, _, self.user_bias_, _ = serving.with_user(self._factors, place, *row)
        if (interest := self.__dict__.get("_interest")) is not None:
            self.__dict__["_interest"] = serving.with_user(interest, place, *row_to_rank(interest))
        self._choices.later[int(place)] = items.tolist()
        return self


def _pair_weights(sample_weight: Any, n_pairs: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = sample_weights(sample_weight, n_pairs)
    if not weights.any():
        raise ValueError("every weight is 0")
    return weights
