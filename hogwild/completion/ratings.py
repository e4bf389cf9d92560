"""Learning to predict ratings. Scaled to mean 0 and variance 1, they give the objective

Σ (rating − score)² / 2  +  Σ over users and items of alpha · (1 + count / 333) · ‖row‖² / 2
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.completion import trainer
from hogwild.completion.trainer import RATE, SHRINKAGE, Factors, Settings, Trainer, score
from hogwild.engine import planner
from hogwild.engine.loop import Reading
from hogwild.engine.order import Order
from hogwild.engine.pairs import Pairs
from hogwild.engine.weights import N_GLOBALS, Weights, plain
from hogwild.kernels import lanes, sums, threads
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import Value, load, maximum, minimum, rounded, store, width

_AHEAD = 16  # ratings that take as long as a trip to memory
_MAX_HELD_OUT = 100_000  # enough to see a change of 0.1% between two epochs
_BIAS_RATE = 0.5  # next to the factors': a bias sees a feature of 1, and would be noisier
_BIAS_PENALTY = 0.3  # likewise: a bias needs far fewer ratings to be trusted
_PER_RATING = 0.003  # growth of the penalty with the count, which keeps dense data from overfitting
_BLOWN_UP = 1.5  # times the error of the mean
_WILD = 4.0  # standard deviations: a larger error pulls no harder, or it would throw its rows away
USER, ITEM, PENALISED = range(3)


@compiled
class RatingStep(NamedTuple):
    """A gradient step on (rating − prediction)² / 2 and on this rating's share of the penalty."""

    pairs: Pairs
    ratings: np.ndarray  # NaN for those that are held out
    steps: np.ndarray  # each coordinate's RATE and SHRINKAGE
    lanes: np.ndarray  # which lanes a USER and an ITEM learn, and how much each lane is PENALISED

    def footprint(self) -> Pairs:
        return self.pairs

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        located = order.term_at(position + 2 * _AHEAD)
        prefetch(self.pairs.ends, located)
        prefetch(self.ratings, located)
        coming = order.term_at(position + _AHEAD)
        self.pairs.prefetch_weights(coming, weights)
        for coordinate in self.pairs.both(coming):
            prefetch(self.steps, coordinate)

    def step(self, term: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        user, item = self.pairs.both(term)
        error = load(self.ratings, term, 0) - score(weights, user, item)
        wild = rounded(_WILD, error)
        store(scratch, 0, 0, minimum(maximum(error, -wild), wild))
        return error == error

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        (user, item), error = self.pairs.both(term), load(scratch, 0, 0)
        user_step, user_shrinkage = self.step_of(user, error)
        item_step, item_shrinkage = self.step_of(item, error)
        for k in range(width(scratch)):
            of_user, of_item = weights.get(user, k), weights.get(item, k)
            penalised = load(self.lanes, PENALISED, k)
            for_user = user_step * of_item - user_shrinkage * penalised * of_user
            for_item = item_step * of_user - item_shrinkage * penalised * of_item
            weights.increase(user, k, load(self.lanes, USER, k) * for_user)
            weights.increase(item, k, load(self.lanes, ITEM, k) * for_item)

    def step_of(self, coordinate: int, error: Value) -> tuple[Value, float]:
        return load(self.steps, coordinate, RATE) * error, load(self.steps, coordinate, SHRINKAGE)


class RatingTrainer(Trainer):
    """`rated` has a row of users' numbers and a row of items'. `ratings` is overwritten."""

    first_rate = 0.14  # learning soon against overfitting soon
    length, patience, default_rank = 2, 2, 32

    def __init__(
        self,
        rated: np.ndarray,
        counts: tuple[np.ndarray, np.ndarray],
        ratings: np.ndarray,
        settings: Settings,
    ) -> None:
        n_terms, rank, self._n_threads = (
            len(ratings),
            settings.rank,
            settings.resources.real_threads,
        )
        self.mean = float(ratings.mean())
        ratings -= self.mean
        self.scale = math.sqrt(sums.norms(ratings, 0.0, self._n_threads)[1] / n_terms) or 1.0
        self._ratings = np.divide(ratings, self.scale, out=np.empty(n_terms, np.float32))

        visits = np.concatenate(counts)
        plan = trainer.plan_for(visits, n_terms, self.length, settings)
        places = np.arange(len(visits), dtype=np.int32)
        if (hot_first := planner.hot_first(visits / n_terms, plan.n_hot)) is not None:
            places[hot_first] = places.copy()
        super().__init__(plan, places, counts, _penalties(settings.alpha, visits), settings)
        self._ends = np.empty((n_terms, 2), np.int32)
        task = _Locate(rated, places, self.n_users, self._ends)
        threads.run(task, n_terms, self._n_threads, 2 * n_terms)

        masks = np.ones((3, rank + 2))
        masks[USER, rank:], masks[ITEM, rank:] = (_BIAS_RATE, 0), (0, _BIAS_RATE)
        masks[PENALISED, rank:] = _BIAS_PENALTY
        self._lanes = lanes.pack(masks, np.float32)

        self.n_held = trainer.n_held_out(n_terms, settings, _MAX_HELD_OUT)
        self._is_wild = max(-self._ratings.min(), self._ratings.max()) > _WILD
        if self._is_wild and settings.held_share and not self.n_held:
            self.n_held = n_terms // 5  # however few: without them, nothing checks the model
        size = 2 * self.n_held or min(n_terms, _MAX_HELD_OUT)
        self._held, watched = np.split(settings.rng.choice(n_terms, size, False), [self.n_held])
        self._held_out = self._ends[self._held], self._ratings[self._held]
        self._watched = self._ends[watched], self._ratings[watched]
        self._ratings[self._held] = np.nan
        self._trust = 1.0

    def rule(self, steps: np.ndarray) -> RatingStep:
        return RatingStep(Pairs(self._ends), self._ratings, steps, self._lanes)

    def has_blown_up(self) -> bool:
        self._error = self._rmse(*self._watched)
        return not self._error <= _BLOWN_UP * max(1.0, _root_mean_square(self._watched[1]))

    def check(self) -> Reading:
        held_out = self._rmse(*self._held_out) if self.n_held else self._error
        return Reading(self.scale * self._error, held_out=self.scale * held_out)

    def stop_holding_out(self) -> None:
        ends, self._ratings[self._held] = self._held_out
        if self._is_wild and self.n_held:
            self._trust = _trust(self._predict(ends), self._ratings[self._held])

    def factors(self) -> Factors:
        """On the scale of the ratings."""
        users, items, user_bias, item_bias = super().factors()
        scale = self._trust * self.scale
        root = np.float32(math.sqrt(scale))
        return Factors(users * root, items * root, user_bias * scale, item_bias * scale)

    def _rmse(self, ends: np.ndarray, ratings: np.ndarray) -> float:
        return _root_mean_square(self._predict(ends) - ratings)

    def _predict(self, ends: np.ndarray) -> np.ndarray:
        task = _Predict(Pairs(ends), self.model, np.empty(len(ends), np.float32))
        threads.run(task, len(ends), self._n_threads, 4 * self.model.shape[1] * len(ends))
        return task.result


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.mean(np.square(values), dtype=float))


def _trust(predicted: np.ndarray, ratings: np.ndarray) -> float:
    """The share of its departures from the mean that a model may keep, by held-out ratings.

    It is the slope of the ratings on the predictions, shrunk by its own uncertainty as in James
    and Stein's estimator. So a model that has fitted only noise or outliers becomes the mean.
    """
    predicted = predicted.astype(float)
    products = (predicted - predicted.mean()) * (ratings - ratings.mean(dtype=float))
    covariance, uncertainty = products.mean(), products.var() / len(products)
    if covariance <= 0:
        return 0.0
    return float(np.clip((covariance - uncertainty / covariance) / np.mean(predicted**2), 0, 1))


def _penalties(alpha: float, counts: np.ndarray) -> np.ndarray:
    return alpha * (1 + _PER_RATING * counts)


def fold_in(
    items: np.ndarray, residuals: np.ndarray, alpha: float, scale: float
) -> tuple[np.ndarray, float]:
    """The factors and bias of a user, from their items' factors and their ratings less the rest."""
    root = math.sqrt(scale)
    design = np.column_stack([items / root, np.ones(len(items))])
    shares = np.append(np.ones(items.shape[1]), _BIAS_PENALTY)
    ridge = np.diag(_penalties(alpha, np.array(len(items))) * shares)
    row = np.linalg.solve(design.T @ design + ridge, design.T @ residuals / scale)
    return row[:-1] * root, row[-1] * scale


@compiled
class _Locate(NamedTuple):
    rated: np.ndarray
    places: np.ndarray
    n_users: int
    ends: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        for term in range(start, stop):
            for side in range(2):
                number = load(self.rated, side, term) + side * self.n_users
                store(self.ends, term, side, load(self.places, number, 0))


@compiled
class _Predict(NamedTuple):
    pairs: Pairs
    table: np.ndarray
    result: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        weights = plain(self.table, N_GLOBALS)
        for term in range(start, stop):
            self.pairs.prefetch_weights(min(term + _AHEAD, stop - 1), weights)
            user, item = self.pairs.both(term)
            store(self.result, term, 0, score(weights, user, item))
