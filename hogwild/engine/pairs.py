"""Terms that touch two coordinates each: ratings, and edges."""

from typing import NamedTuple

import numpy as np

from hogwild.engine.weights import Weights
from hogwild.kernels.intrinsics import prefetch_all
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import load


@compiled
class Pairs(NamedTuple):
    ends: np.ndarray  # (terms, 2), int32; the two of a term differ

    def both(self, term: int) -> tuple[int, int]:
        return np.intp(load(self.ends, term, 0)), np.intp(load(self.ends, term, 1))  # type: ignore[return-value]

    def n_touched(self, term: int) -> int:
        return 2

    def touched(self, term: int, i: int) -> int:
        first, second = self.both(term)
        return max(first, second) if i else min(first, second)

    def prefetch_weights(self, term: int, weights: Weights) -> None:
        first, second = self.both(term)
        prefetch_all(weights.table, weights.slot(first))
        prefetch_all(weights.table, weights.slot(second))
