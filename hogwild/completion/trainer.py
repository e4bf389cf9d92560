"""SGD for completion, on ratings scaled to mean 0 and variance 1."""

import math
from typing import NamedTuple

import numpy as np

from hogwild.completion import step
from hogwild.completion.step import ITEM, PENALISED, RATE, SHRINKAGE, USER, RatingStep
from hogwild.engine import order, planner
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.pairs import Pairs
from hogwild.engine.planner import Resources
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load, store

_FIRST_RATE = 0.14  # for ratings of unit variance: learning soon against overfitting soon
_HALF_RATE_AFTER = 300.0  # a coordinate's updates: a longer wait learns sooner, but stays noisier
_COOLING = 0.1  # with each epoch, so that coordinates with few ratings settle too
_START = 0.07  # the spread of the first factors at rank 32: leaving 0 soon against lasting noise
_BIAS_RATE = 0.5  # next to the factors': a bias sees a feature of 1, and would be noisier
_BIAS_PENALTY = 0.3  # likewise: a bias needs far fewer ratings to be trusted
_PER_RATING = 0.003  # growth of the penalty with the count, which keeps dense data from overfitting
_COLLIDING = 0.01  # the chance of meeting another thread from which lost writes need a replica
_WORTH_A_REPLICA = 2048  # ratings: about eight in each of an epoch's merge periods


def penalties(alpha: float, counts: np.ndarray) -> np.ndarray:
    """The factor on ‖row‖² / 2 for a user or an item with so many ratings."""
    return alpha * (1 + _PER_RATING * counts)


def lane_penalties(rank: int) -> np.ndarray:
    """Its share for the factors, and then the bias."""
    return np.append(np.ones(rank), _BIAS_PENALTY)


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


class Trainer:
    """Coordinates are the users, then the items, renumbered with the most rated first."""

    def __init__(
        self,
        rated: np.ndarray,
        counts: tuple[np.ndarray, np.ndarray],
        rank: int,
        alpha: float,
        resources: Resources,
        rng: np.random.Generator,
    ) -> None:
        self._rank, self._rng, self._n_users = rank, rng, len(counts[0])
        self._n_threads = resources.real_threads
        by_coordinate = np.concatenate(counts)
        hot_first = np.argsort(-by_coordinate, kind="stable")
        self._places = np.empty(len(hot_first), np.int32)
        self._places[hot_first] = np.arange(len(hot_first))
        n_terms = rated.shape[1]
        self.ends = np.empty((n_terms, 2), np.int32)
        task = _Locate(rated, self._places, self._n_users, self.ends)
        threads.run(task, n_terms, self._n_threads, 2 * n_terms)
        self._counts = by_coordinate[hot_first].astype(np.float32)
        self._penalties = penalties(alpha, self._counts) / self._counts

        shape = lanes.shape_for(rank + 2)
        self._cost = 6.0 * shape[0]
        masks = np.ones((3, rank + 2))
        masks[USER, rank:], masks[ITEM, rank:], masks[PENALISED, rank:] = (
            (_BIAS_RATE, 0),
            (0, _BIAS_RATE),
            _BIAS_PENALTY,
        )
        self._lanes = lanes.pack(masks, np.float32)

        crowd = resources.n_workers or resources.real_threads
        least = min(_WORTH_A_REPLICA, _COLLIDING * n_terms / crowd)
        frequent = int(np.count_nonzero(self._counts >= least))
        plan = planner.plan_for(
            n_terms,
            2,
            self._cost,
            max(frequent, 1) if resources.hot_features == "auto" else len(hot_first),
            resources,
            vectors=True,
        )
        plan = planner.with_collisions(plan, self._counts / n_terms)
        self.engine = Engine(plan, new_table(len(hot_first), shape, np.float32))
        rows = lanes.unpack(self.engine.weights, rank + 2)
        noise = np.frombuffer(rng.bytes(len(rows) * rank), np.int8).reshape(-1, rank)
        np.multiply(noise, np.float32(math.sqrt(12 * 32 / rank) * _START / 256), out=rows[:, :rank])
        rows[np.arange(len(rows)), rank + (hot_first < self._n_users)] = 1
        self._boldness, self._epochs = 1.0, 0

    def epoch(self, ratings: np.ndarray, cooling: float = 1.0) -> None:
        updates = self._counts * (self._epochs + 0.5)
        rates = (
            cooling
            * self._boldness
            * _FIRST_RATE
            / np.sqrt(1 + 3 * updates / _HALF_RATE_AFTER)
            / (1 + _COOLING * self._epochs)
        )
        steps = np.empty((len(rates), 2), np.float32)
        steps[:, RATE], steps[:, SHRINKAGE] = rates, -np.expm1(-rates * self._penalties)
        if n_hot := self.engine.plan.n_hot:
            contraction = rates[:n_hot] * self._counts[:n_hot] / len(ratings)
            self.engine.damp_merges(np.concatenate([np.zeros(N_GLOBALS), contraction]))
        rule = RatingStep(Pairs(self.ends), ratings, steps, self._lanes)
        self.engine.run(rule, order.shuffled(len(ratings), self._rng), self._cost)
        self._epochs += 1

    def back_off(self, table: np.ndarray) -> None:
        """Go back to an earlier table, with a safer plan and shorter steps."""
        self.engine = self.engine.replanned(self.engine.plan.backed_off())
        self.engine.table[:] = table
        self._boldness /= 2

    def rmse(self, ends: np.ndarray, ratings: np.ndarray) -> float:
        errors = step.predict(self.engine.table, ends, self._n_threads) - ratings
        return math.sqrt(np.mean(np.square(errors), dtype=float))

    def rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The users' rows and the items', in the order of their ids."""
        rows = lanes.unpack(self.engine.weights, self._rank + 2)[self._places]
        return rows[: self._n_users], rows[self._n_users :]
