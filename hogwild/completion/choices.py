"""Which items each user has chosen or rated."""

import functools
import itertools
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from hogwild.completion import ranking


@dataclass
class Choices:
    """Users who are folded in are kept apart, so that each costs only their own items."""

    pairs: np.ndarray  # a row of users' numbers and a row of items', as `fit` had them
    later: dict[int, list[int]] = field(default_factory=dict)  # items, by user

    @functools.cached_property
    def fitted(self) -> sparse.csr_array:
        """Users × items: how often each pair occurs."""
        return sparse.csr_array((np.ones(self.pairs.shape[1], np.float32), tuple(self.pairs)))

    def weighted(self, weights: np.ndarray | None) -> sparse.csr_array:
        return self.fitted if weights is None else sparse.csr_array((weights, tuple(self.pairs)))

    @functools.cached_property
    def rivals(self) -> ranking.Sample:
        return ranking.sample_of(np.bincount(self.fitted.indices), ranking.FOLDING_RIVALS)

    def of(self, users: np.ndarray) -> sparse.csr_array:
        """A row like those of `fitted` for each of the users. An unknown one, −1, has no items."""
        is_later = np.array([user in self.later for user in users.tolist()], bool)
        places = np.flatnonzero((users >= 0) & ~is_later)
        earlier = self.fitted[users[places]].tocoo()
        later = [self.later[user] for user in users[is_later].tolist()]
        rows = np.r_[places[earlier.row], np.flatnonzero(is_later).repeat([len(i) for i in later])]
        counts = np.pad(earlier.data, (0, len(rows) - earlier.nnz), constant_values=1)
        cells = rows, np.r_[earlier.col, np.fromiter(itertools.chain(*later), np.int32)]
        return sparse.csr_array((counts, cells), shape=(len(users), self.fitted.shape[1]))
