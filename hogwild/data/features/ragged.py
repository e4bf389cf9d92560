"""Runs of unequal length laid end to end, and room for them."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hogwild.data.features.words import u64
from hogwild.data.validation import read_only
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled, inlined

_COST_PER_RUN = 10
# Below, malloc reuses pages too and is quicker to call. Above, the pool would hoard too many.
_POOLED_BYTES = range(1 << 16, 30 << 20)
_AHEAD = 8  # runs that are on their way from memory


def pooled(size: int, dtype: Any) -> np.ndarray:
    """`np.empty` from Arrow's pool, which reuses pages. Fresh ones can cost more than the work."""
    n_bytes = int(size) * np.dtype(dtype).itemsize
    if n_bytes not in _POOLED_BYTES:
        return np.empty(size, dtype)
    return np.frombuffer(pa.allocate_buffer(n_bytes), dtype)


def drained(pieces: list[Any]) -> Iterator[Any]:
    """Empty a list of pieces in Arrow's pool. Their pages go back, for what is made of them."""
    while pieces:
        yield pieces.pop(0)
        if pieces:
            pa.default_memory_pool().release_unused()


def running_total(lengths: np.ndarray) -> np.ndarray:
    ends = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=ends[1:])
    return ends


def cut(ends: np.ndarray, size: int) -> tuple[np.ndarray, int]:
    """The places among running totals that are about `size` apart, and the widest step."""
    if ends[-1] <= size:
        return np.array([0, len(ends) - 1][: len(ends)]), int(ends[-1])
    places = np.unique(np.searchsorted(ends, [*range(0, ends[-1], size), ends[-1]]))
    return places, int(np.diff(ends[places]).max())


@inlined
def copy(source: np.ndarray, target: np.ndarray, n_items: int) -> None:
    for i in range(n_items):
        target[u64(i)] = source[u64(i)]


def gather(source: np.ndarray, starts: np.ndarray, ends: np.ndarray, n_threads: int) -> np.ndarray:
    """An array whose `[ends[i]:ends[i + 1]]` comes from `source[starts[i]:]`."""
    result = np.empty(ends[-1], source.dtype)
    task = _Gather(
        read_only(source.view(np.uint8)), starts, ends, result.view(np.uint8), source.itemsize
    )
    threads.run(task, len(starts), n_threads, len(result) + _COST_PER_RUN * len(starts))
    return result


@compiled
class _Gather(NamedTuple):
    """In bytes, so that it is compiled once."""

    source: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    result: np.ndarray
    item_size: int

    def work(self, thread: int, start: int, stop: int) -> None:
        source, result, size = self.source, self.result, self.item_size
        for run in range(start, stop):
            prefetch(source, self.starts[min(run + _AHEAD, stop - 1)] * size)
            origin, target = u64(self.starts[run] * size), u64(self.ends[run] * size)
            for i in range((self.ends[run + 1] - self.ends[run]) * size):
                result[target + u64(i)] = source[origin + u64(i)]
