"""The order in which an epoch visits its terms."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from hogwild.engine.plan import Plan
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import load

# Blocks of 16 rows cost little more than storage order does. Smaller terms need blocks of 64.
SHORT_SHIFT, _LONG_SHIFT = 4, 6
# Fewer blocks would leave data that are sorted by label poorly mixed. Long ones must be more.
_MIN_BLOCKS, _MIN_LONG_BLOCKS = 1024, 4096
_EVERY_TERM = np.empty(0, np.int64)


@compiled
class Order(NamedTuple):
    """Blocks of 2 ** shift neighbours, among all terms or among those that `subset` lists.

    A short block is walked with an odd stride, which follows from its place in the order. Rows of
    one user or one day would converge many times slower if they always came in the same sequence.
    """

    length: int
    blocks: np.ndarray
    shift: int
    subset: np.ndarray

    def term_at(self, position: int) -> int:
        """Positions past the end, which prefetching asks for, give the last term."""
        position = min(position, self.length - 1)
        block = load(self.blocks, position >> self.shift, 0)
        index = block << self.shift | _within(position, self.length, self.shift)
        return load(self.subset, index, 0) if len(self.subset) else index


@inlined
def _within(position: Any, length: int, shift: int) -> Any:
    """The stride is 1 in a last block that is not full."""
    if shift > SHORT_SHIFT:
        return position & ((1 << shift) - 1)
    later = (length >> shift) - (position >> shift)
    return (position * (2 * later + 1) + (later >> shift)) & ((1 << shift) - 1)


def listed(order: Order) -> np.ndarray:
    """The terms, in the order of their visits."""
    places = np.arange(order.length)
    blocks = order.blocks[places >> order.shift]
    indices = blocks << order.shift | _within(places, order.length, order.shift)
    return order.subset[indices] if len(order.subset) else indices


def generator(random_state: Any) -> np.random.Generator:
    """From a seed, a Generator, a RandomState or None, which follows `np.random.seed`."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        random_state = (random_state or np.random).randint(2**31)
    return np.random.default_rng(random_state)


def _shift(n_terms: int, max_shift: int) -> int:
    short, long = ((n_terms // n).bit_length() - 1 for n in (_MIN_BLOCKS, _MIN_LONG_BLOCKS))
    return min(max_shift, max(0, min(short, SHORT_SHIFT), long))


def longest_shift(plan: Plan, most: int = _LONG_SHIFT) -> int:
    """For neighbours that share coordinates: a block that outlasts a period has several writers."""
    return min(plan.period.bit_length() - 1, most) if plan.n_hot else most


def in_sequence(n_terms: int) -> Order:
    return Order(n_terms, np.zeros(1, np.int64), 62, _EVERY_TERM)


def shuffled(n_terms: int, rng: np.random.Generator, max_shift: int = SHORT_SHIFT) -> Order:
    """Every term once. A last block that is not full stays last."""
    shift = _shift(n_terms, max_shift)
    blocks = np.arange((n_terms >> shift) + 1)
    rng.shuffle(blocks[:-1])
    return Order(n_terms, blocks, shift, _EVERY_TERM)


def shuffled_subset(
    terms: np.ndarray, rng: np.random.Generator, max_shift: int = SHORT_SHIFT
) -> Order:
    return shuffled(len(terms), rng, max_shift)._replace(subset=terms)


def with_replacement(n_terms: int, rng: np.random.Generator) -> Order:
    return Order(n_terms, rng.integers(n_terms, size=n_terms), 0, _EVERY_TERM)


def split(order: Order, n_parts: int) -> list[Order]:
    """The same visits, in parts of whole blocks."""
    n_blocks = ((order.length - 1) >> order.shift) + 1
    edges = np.unique(np.arange(n_parts + 1) * n_blocks // n_parts).tolist()
    return [
        order._replace(
            length=min(last << order.shift, order.length) - (first << order.shift),
            blocks=order.blocks[first:last],
        )
        for first, last in itertools.pairwise(edges)
    ]


def sample(
    n_terms: int, size: int, rng: np.random.Generator, max_shift: int = SHORT_SHIFT
) -> Order:
    """About `size` distinct terms: a random block from each of equal stretches of the data."""
    if 2 * size > n_terms:
        return in_sequence(n_terms)
    shift = _shift(size, max_shift)
    n_blocks = size >> shift
    edges = np.arange(n_blocks + 1) * (n_terms >> shift) // n_blocks
    blocks = edges[:-1] + (rng.random(n_blocks) * np.diff(edges)).astype(np.int64)
    return Order(n_blocks << shift, blocks, shift, _EVERY_TERM)
