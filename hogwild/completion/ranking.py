"""Learning to rank from pairs alone. A user picks an item with the chance softmax(scores), where

    score = log(the item's popularity) + user factors · item factors

The factors minimise the log loss of the picks, plus alpha · (1 + count / 33) · ‖factors‖² / 4 for
each user and item. With no factors, then, the ranking is popularity's.

A step sees only a *slate* of the items. They are sorted by popularity and cut into 16 *tiers* that
are picked about equally often. The slate has the pair's own item, and a random one from each other
tier. Its softmax, with log(the tier's size) added to each score, is the exact chance that an item
is the real one, so sampling does not bias the scores.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from hogwild.completion import trainer
from hogwild.completion.trainer import RATE, SHRINKAGE, Factors, Settings, Trainer, score
from hogwild.engine.loop import Reading
from hogwild.engine.order import Order
from hogwild.engine.weights import N_GLOBALS, Weights, plain
from hogwild.kernels import lanes, threads
from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import LANES, add, exp, lane_max, lane_sum, load, store, width

_AHEAD = 2  # slates that take as long as a trip to memory
_PENALTY = 0.5  # of alpha, so that one default suits ratings and ranking
_PER_PAIR = 0.03  # growth of the penalty with the count, which keeps dense data from overfitting
_BLOWN_UP = 50.0  # an entry of a row that no fit needs: odds of e⁵⁰
_MAX_HELD_OUT = 20_000  # the noise of a check against its cost
_RIVALS = 512  # items that a held-out one is ranked among: likewise
FOLDING_RIVALS = 4096  # the same, for a new user's softmax
_PATIENCE, _MAX_PATIENCE = 40_000, 30  # epochs · held-out pairs: short epochs each gain little
_LOWER, _SIZE, _STRIDE, _OFFSET = range(4)
_OF_USER, _GRADIENT = 1, 2  # rows of the scratch


class Sample(NamedTuple):
    items: np.ndarray
    stand_for: np.ndarray  # how many items each one stands for


@compiled
class Slates(NamedTuple):
    """Coordinates are the items and then the users, so a slate and then its user ascend."""

    users: np.ndarray
    items: np.ndarray
    tiers: np.ndarray  # each one's _LOWER end and _SIZE, and a random _STRIDE and _OFFSET

    def item(self, term: int, tier: int) -> int:
        """A function of the term, so that locks and prefetches know the draw beforehand."""
        lower, size = load(self.tiers, tier, _LOWER), load(self.tiers, tier, _SIZE)
        turn = term * load(self.tiers, tier, _STRIDE) + load(self.tiers, tier, _OFFSET)
        drawn, own = lower + ((turn & 0xFFFFFFFF) * size >> 32), load(self.items, term, 0)
        return own if np.uint64(own - lower) < np.uint64(size) else drawn

    def n_touched(self, term: int) -> int:
        return len(self.tiers) + 1

    def touched(self, term: int, i: int) -> int:
        return self.item(term, i) if i < len(self.tiers) else load(self.users, term, 0)


@compiled
class RankingStep(NamedTuple):
    """A gradient step on the log loss of one slate, and on its pair's share of the penalty.

    The first vector of `scratch` has a lane for each tier: its item's score, and then its error.
    """

    slates: Slates
    importance: np.ndarray  # of each pair: 0 for those that are held out
    log_sizes: np.ndarray  # of the tiers, as one vector
    steps: np.ndarray  # each coordinate's RATE and SHRINKAGE
    is_factor: np.ndarray  # 1 in those lanes of a row that are learned

    def footprint(self) -> Slates:
        return self.slates

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        located = order.term_at(position + 2 * _AHEAD)
        prefetch(self.slates.users, located)
        prefetch(self.slates.items, located)
        prefetch(self.importance, located)
        coming = order.term_at(position + _AHEAD)
        for i in range(self.slates.n_touched(coming)):
            prefetch_all(weights.table, weights.slot(self.slates.touched(coming, i)))

    def step(self, term: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        importance = load(self.importance, term, 0)
        if importance == 0:
            return False
        user, own_tier = load(self.slates.users, term, 0), 0
        store(scratch, 0, 0, 0.0)
        for tier in range(len(self.slates.tiers)):
            item = self.slates.item(term, tier)
            scratch[0, 0, tier] = score(weights, user, item)
            own_tier = tier if item == load(self.slates.items, term, 0) else own_tier
        scores = load(scratch, 0, 0) + load(self.log_sizes, 0, 0)
        odds = exp(scores - lane_max(scores))
        store(scratch, 0, 0, odds * (-importance / lane_sum(odds)))
        scratch[0, 0, own_tier] += importance
        return True

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        user, own = load(self.slates.users, term, 0), load(self.slates.items, term, 0)
        for k in range(width(scratch)):
            store(scratch, _OF_USER, k, load(self.is_factor, 0, k) * weights.get(user, k))
            store(scratch, _GRADIENT, k, 0.0)
        for tier in range(len(self.slates.tiers)):
            item, error = self.slates.item(term, tier), scratch[0, 0, tier]
            step = load(self.steps, item, RATE) * error
            for k in range(width(scratch)):
                add(scratch, _GRADIENT, k, error * weights.get(item, k))
                weights.increase(item, k, step * load(scratch, _OF_USER, k))
        for k in range(width(scratch)):
            is_factor, of_user = load(self.is_factor, 0, k), load(scratch, _OF_USER, k)
            of_own = is_factor * weights.get(own, k)
            weights.increase(own, k, -load(self.steps, own, SHRINKAGE) * of_own)
            for_user = load(self.steps, user, RATE) * is_factor * load(scratch, _GRADIENT, k)
            weights.increase(user, k, for_user - load(self.steps, user, SHRINKAGE) * of_user)


class RankingTrainer(Trainer):
    """`chosen` is users × items, and holds each distinct pair's weight."""

    first_rate = 0.15  # learning soon against lasting noise
    default_rank = 46  # with the biases, a row of three full vectors: as fast as a rank of 32

    def __init__(self, chosen: sparse.csr_array, settings: Settings) -> None:
        (n_users, n_items), n_pairs = chosen.shape, chosen.nnz
        counts = np.diff(chosen.indptr), np.bincount(chosen.indices, minlength=n_items)
        by_popularity = np.argsort(-counts[1], kind="stable")
        item_places = np.argsort(by_popularity).astype(np.int32)
        user_places = np.arange(n_items, n_items + n_users, dtype=np.int32)
        self._users, self._items = np.repeat(user_places, counts[0]), item_places[chosen.indices]
        self._importance = _importance(chosen.data, self._users - n_items).astype(np.float32)
        popularity = counts[1][by_popularity]
        self._edges = _tier_edges(popularity)
        self.length = len(self._edges)

        telling = np.flatnonzero(self._importance)
        self.n_held = trainer.n_held_out(len(telling), settings, _MAX_HELD_OUT)
        self.patience = min(math.ceil(_PATIENCE / (self.n_held + 1)), _MAX_PATIENCE)
        size = self.n_held or min(len(telling), _MAX_HELD_OUT)
        watched = np.sort(settings.rng.choice(telling, size, replace=False))
        self._held = watched[: self.n_held]
        self._watched_importance = self._importance[watched]
        self._importance[self._held] = 0
        self._watched = self._users[watched], self._items[watched]
        self._rivals = sample_of(popularity, _RIVALS)
        seen = chosen[self._watched[0] - n_items][:, by_popularity[self._rivals.items]]
        self._seen_rivals = seen.astype(bool).toarray().view(np.int8)

        sizes = np.diff(self._edges)
        visits = np.repeat(n_pairs / sizes, sizes)
        plan = trainer.plan_for(visits, n_pairs, self.length, settings)
        penalties = _penalties(settings.alpha, np.concatenate(counts))
        super().__init__(plan, np.r_[user_places, item_places], counts, penalties, settings)

    def start(self) -> None:
        super().start()
        self._set_biases()

    def _set_biases(self) -> None:
        """Half a pick more keeps the bias finite for an item whose pairs are all held out."""
        n_items, rows = self._edges[-1], lanes.unpack(self.engine.weights, self.settings.rank + 2)
        rows[:n_items, -1] = np.log(np.bincount(self._items, self._importance, n_items) + 0.5)

    def rule(self, steps: np.ndarray) -> RankingStep:
        sizes, rank = np.diff(self._edges), self.settings.rank
        draws = self.settings.rng.integers(2**32, size=(len(sizes), 2)) | 1
        slates = Slates(self._users, self._items, np.c_[self._edges[:-1], sizes, draws])
        log_sizes = np.full((1, 1, LANES), -np.inf, np.float32)
        log_sizes[0, 0, : len(sizes)] = np.log(sizes)
        is_factor = lanes.pack(np.arange(rank + 2)[None] < rank, np.float32)
        return RankingStep(slates, self._importance, log_sizes, steps, is_factor)

    def has_blown_up(self) -> bool:
        return not -_BLOWN_UP < self.model.min() <= self.model.max() < _BLOWN_UP

    def check(self) -> Reading:
        """The error is the mean logarithm of a smoothed rank.

        True ranks jump about between epochs, and one lucky reading would end the fit.
        """
        ranks, seen = np.empty(len(self._seen_rivals)), self._seen_rivals
        task = _Ranks(*self._watched, self._rivals, seen, self.model, ranks)
        n_threads = self.settings.resources.real_threads
        threads.run(task, len(ranks), n_threads, seen.size * self.model.shape[1])
        return Reading(math.nan, held_out=float(np.mean(self._watched_importance * np.log(ranks))))

    def stop_holding_out(self) -> None:
        self._importance[self._held] = self._watched_importance[: self.n_held]
        self._set_biases()


def _importance(weights: np.ndarray, users: np.ndarray) -> np.ndarray:
    """log(1 + weight / the user's mean weight), scaled to a mean of 1 for each user.

    Counts of plays span millions, and a few items or users would drown the rest.
    """
    counts = np.bincount(users, weights > 0)

    def over_the_mean(values: np.ndarray) -> np.ndarray:
        totals = np.bincount(users, values)
        return values * (counts / np.where(totals > 0, totals, 1))[users]

    if len(weights) and weights.min() == weights.max():
        return np.sign(weights)
    return over_the_mean(np.log1p(over_the_mean(weights)))


def _penalties(alpha: float, counts: np.ndarray) -> np.ndarray:
    return _PENALTY * alpha * (1 + _PER_PAIR * counts)


def _tier_edges(popularity: np.ndarray) -> np.ndarray:
    """Each tier takes its share of the picks that are left, and at least one item."""
    picks, edges = np.r_[0, np.cumsum(popularity.clip(1))], [0]
    for n_left in range(min(LANES, len(popularity)), 0, -1):
        done = picks[edges[-1]]
        end = np.searchsorted(picks, done + (picks[-1] - done) // n_left, "right") - 1
        edges.append(max(int(end), edges[-1] + 1))
    return np.array(edges)


def sample_of(popularity: np.ndarray, size: int) -> Sample:
    """At most `size` items: the most popular, and others at ranks that grow geometrically."""
    first = size // 8  # an offset, without which most of the ranks would round to the same few
    edges = np.geomspace(first, first + len(popularity), size + 1).round().astype(int) - first
    edges = np.unique(edges)
    middles = np.argsort(-popularity, kind="stable")[(edges[:-1] + edges[1:]) // 2]
    return Sample(middles, np.diff(edges).astype(np.float32))


def fold_in(
    factors: Factors, items: np.ndarray, weights: np.ndarray, rivals: Sample, alpha: float
) -> np.ndarray:
    """The factors of a user who chose these items, with the softmax over them and the rivals."""
    items, repeats = np.unique(items, return_inverse=True)
    importance = _importance(np.bincount(repeats, weights), np.zeros_like(items))
    is_other = ~np.isin(rivals.items, items)
    slate = np.r_[items, rivals.items[is_other]]
    vectors, offsets = factors.items[slate].astype(float), factors.item_bias[slate]
    offsets[len(items) :] += np.log(rivals.stand_for[is_other])
    pull, total = importance @ vectors[: len(items)], importance.sum()
    penalty = _penalties(alpha, np.array(len(items)))

    def loss_and_gradient(user: np.ndarray) -> tuple[float, np.ndarray]:
        scores = vectors @ user + offsets
        normaliser = np.logaddexp.reduce(scores)
        loss = total * normaliser - pull @ user + penalty * (user @ user) / 2
        return loss, total * np.exp(scores - normaliser) @ vectors - pull + penalty * user

    start = np.zeros(vectors.shape[1])
    return optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-6).x


@compiled
class _Ranks(NamedTuple):
    """1 over the chance of each pair's item, against those that its user has not seen."""

    users: np.ndarray
    items: np.ndarray
    rivals: Sample
    seen: np.ndarray  # pairs × rivals
    table: np.ndarray
    ranks: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        weights = plain(self.table, N_GLOBALS)
        for pair in range(start, stop):
            user, rank = self.users[pair], 1.0
            own = score(weights, user, self.items[pair])
            for i in range(len(self.rivals.items)):
                odds = exp(score(weights, user, load(self.rivals.items, i, 0)) - own)
                rank += load(self.rivals.stand_for, i, 0) * (1 - load(self.seen, pair, i)) * odds
            self.ranks[pair] = rank
