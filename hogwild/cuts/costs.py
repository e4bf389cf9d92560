"""The nodes' costs, checked and put in the form that the relaxation works on."""

import math
from typing import Any, NamedTuple

import numpy as np

from hogwild.data.validation import read_only
from hogwild.kernels import lanes, threads
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import add, load, store

_CAP = 2.0  # times its node's total weight. A label that costs more than once that is never taken


class Costs(NamedTuple):
    """Energies are counted from `floor`, the sum of each node's cheapest allowed cost."""

    values: np.ndarray  # in the layout of kernels.lanes; for two labels, label 1's minus label 0's
    n_labels: int
    offset: float  # for two labels, what label 0 costs in all
    floor: float
    baseline: float  # the floor if no node were fixed

    def of(self, labels: np.ndarray) -> float:
        if self.n_labels == 2:
            return self.offset + float(np.einsum("i,i", self.values, labels))
        return float(lanes.unpack(self.values, self.n_labels)[np.arange(len(labels)), labels].sum())


def read(costs: Any, fixed: Any, strength: np.ndarray, n_threads: int) -> Costs:
    costs, n_nodes = np.asarray(costs, float), len(strength)
    if costs.ndim != 2 or costs.shape[0] != n_nodes or costs.shape[1] < 2:
        raise ValueError(
            f"costs must have shape ({n_nodes}, labels) with 2 labels or more, not {costs.shape}"
        )
    n_labels = costs.shape[1]
    values = lanes.zeros(n_nodes, lanes.shape_for(1 if n_labels == 2 else n_labels), float)

    def normalise(costs: np.ndarray, fault: str) -> tuple[float, float]:
        totals = np.zeros((n_threads, 16))
        task = _Normalise(read_only(costs), strength, values.reshape(n_nodes, -1), totals)
        threads.run(task, n_nodes, n_threads, 2 * costs.size)
        floor, offset = totals.sum(axis=0)[:2].tolist()
        if not math.isfinite(floor):
            raise ValueError(fault)
        return floor, offset

    baseline, offset = normalise(
        costs, "costs hold NaN or -inf, or a node has no label of finite cost"
    )
    floor = baseline
    if fixed is not None:
        fixed = np.asarray(fixed)
        whole = fixed.shape == (n_nodes,) and fixed.dtype.kind in "iu"
        if not (whole and -1 <= fixed.min() <= fixed.max() < n_labels):
            raise ValueError(f"fixed must hold an integer from -1 to {n_labels - 1} for each node")
        allowed = (fixed[:, None] < 0) | (fixed[:, None] == np.arange(n_labels))
        floor, offset = normalise(
            np.where(allowed, costs, np.inf), "a node is fixed to a label of infinite cost"
        )
    return Costs(values, n_labels, offset, floor, baseline)


@compiled
class _Normalise(NamedTuple):
    costs: np.ndarray
    strength: np.ndarray
    values: np.ndarray  # (nodes, 1), or (nodes, labels and padding)
    totals: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        costs, values, n_labels = self.costs, self.values, self.costs.shape[1]
        floor = offset = 0.0
        for node in range(start, stop):
            cheapest, cap = load(costs, node, 0), _CAP * load(self.strength, node, 0)
            for label in range(1, n_labels):
                cheapest = np.minimum(cheapest, load(costs, node, label))  # keeps a NaN
            floor += cheapest
            if n_labels == 2:
                difference = min(max(load(costs, node, 1) - load(costs, node, 0), -cap), cap)
                offset -= min(difference, 0.0)
                store(values, node, 0, difference)
                continue
            for label in range(values.shape[1]):
                excess = load(costs, node, label) - cheapest if label < n_labels else cap
                store(values, node, label, min(excess, cap))
        add(self.totals, thread, 0, floor)
        add(self.totals, thread, 1, offset)
