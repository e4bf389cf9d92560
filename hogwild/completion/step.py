"""Completion's step rule, and its prediction kernel.

A user's row is (factors, bias, 1) and an item's is (factors, 1, bias), so that one dot product
gives the whole prediction.
"""

from typing import NamedTuple

import numpy as np

from hogwild.engine.order import Order
from hogwild.engine.pairs import Pairs
from hogwild.engine.weights import N_GLOBALS, Weights, plain
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import Value, lane_sum, load, store, width, zero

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
        store(scratch, 0, 0, error)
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
