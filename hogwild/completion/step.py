"""Completion's step rule, and its prediction kernel.

A user's row is (factors, bias, 1) and an item's is (factors, 1, bias), so that one dot product
gives the whole prediction.
"""

from typing import NamedTuple

import numpy as np

from hogwild.engine import threads
from hogwild.engine.intrinsics import prefetch
from hogwild.engine.jit import compiled, inlined
from hogwild.engine.lanes import Value, lane_sum, load, store, width, zero
from hogwild.engine.order import Order
from hogwild.engine.pairs import Pairs
from hogwild.engine.weights import N_GLOBALS, Weights, plain

_AHEAD = 16  # ratings that take as long as a trip to memory
RATE, SHRINKAGE = range(2)
USER, ITEM, PENALISED = range(3)


@inlined
def _predict(pairs: Pairs, term: int, weights: Weights) -> float:
    user, item = pairs.both(term)
    total = zero(weights.table)
    for k in range(width(weights.table)):
        total += weights.get(user, k) * weights.get(item, k)
    return lane_sum(total)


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
        error = load(self.ratings, term, 0) - _predict(self.pairs, term, weights)
        user, item = self.pairs.both(term)
        for k in range(width(scratch)):
            of_user, of_item = weights.get(user, k), weights.get(item, k)
            store(scratch, USER, k, self.change(USER, user, k, of_user, error * of_item))
            store(scratch, ITEM, k, self.change(ITEM, item, k, of_item, error * of_user))
        return error == error

    def change(self, side: int, coordinate: int, k: int, own: Value, pull: Value) -> Value:
        shrinkage = load(self.steps, coordinate, SHRINKAGE) * load(self.lanes, PENALISED, k)
        return load(self.lanes, side, k) * (
            load(self.steps, coordinate, RATE) * pull - shrinkage * own
        )

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        user, item = self.pairs.both(term)
        for k in range(width(scratch)):
            weights.increase(user, k, load(scratch, USER, k))
            weights.increase(item, k, load(scratch, ITEM, k))


def predict(table: np.ndarray, ends: np.ndarray, n_threads: int) -> np.ndarray:
    result = np.empty(len(ends), np.float32)
    threads.run(
        _Predict(Pairs(ends), table, result), len(ends), n_threads, 4 * table.shape[1] * len(ends)
    )
    return result


@compiled
class _Predict(NamedTuple):
    pairs: Pairs
    table: np.ndarray
    result: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        weights = plain(self.table, N_GLOBALS)
        for term in range(start, stop):
            self.pairs.prefetch_weights(min(term + _AHEAD, stop - 1), weights)
            store(self.result, term, 0, _predict(self.pairs, term, weights))
