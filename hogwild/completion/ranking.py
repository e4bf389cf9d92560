"""Learning to rank from pairs alone. A user picks an item with the chance softmax(scores), so

    Σ weight · −log softmax(user's scores)[item]  +  Σ over rows of penalty · ‖factors‖² / 2

A step sees only a *slate* of the items. They are sorted by popularity and cut into 16 *tiers*; the
slate has the pair's own item, and a random one from each other tier. A softmax over the slate, with
log(size of the tier) added to each score, is the exact chance that an item is the slate's real one.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from hogwild.completion import trainer
from hogwild.completion.trainer import (
    ITEM,
    PENALISED,
    RATE,
    SHRINKAGE,
    USER,
    Factors,
    Settings,
    Trainer,
    score,
)
from hogwild.engine import planner
from hogwild.engine.loop import Reading
from hogwild.engine.order import Order
from hogwild.engine.weights import N_GLOBALS, Weights, plain
from hogwild.kernels import lanes, threads
from hogwild.kernels.intrinsics import prefetch, prefetch_all
from hogwild.kernels.jit import compiled
from hogwild.kernels.lanes import LANES, exp, lane_max, lane_sum, load, store, width, zero

_AHEAD = 2  # slates that take as long as a trip to memory
_FLATTENING = 0.75  # items are drawn by this power of their counts: 1 would neglect the rare ones
_BIAS_RATE = 0.1  # next to the factors': biases start at popularity, which is nearly right
_PENALTY = 0.4  # of alpha
_PER_PAIR = 0.025
_MAX_HELD_OUT = 20_000  # the noise of a check against its cost
_RIVALS = 512  # items that a held-out one is ranked among: likewise
FOLDING_RIVALS = 4096  # the same, for a new user's softmax
_LOWER, _SIZE, _STRIDE, _OFFSET = range(4)
_ERRORS, _GRADIENT = range(2)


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
        turn = (
            term * load(self.tiers, tier, _STRIDE) + load(self.tiers, tier, _OFFSET)
        ) & 0xFFFFFFFF
        drawn, own = lower + (turn * size >> 32), load(self.items, term, 0)
        return own if np.uint64(own - lower) < np.uint64(size) else drawn

    def n_touched(self, term: int) -> int:
        return len(self.tiers) + 1

    def touched(self, term: int, i: int) -> int:
        return self.item(term, i) if i < len(self.tiers) else load(self.users, term, 0)


@compiled
class RankingStep(NamedTuple):
    """A gradient step on the softmax loss of one slate, and on its pair's share of the penalty."""

    slates: Slates
    importance: np.ndarray  # of each pair: 0 for those that are held out
    log_sizes: np.ndarray  # of the tiers, as one vector
    steps: np.ndarray  # each coordinate's RATE and SHRINKAGE
    lanes: np.ndarray  # which lanes a USER and an ITEM learn, and which are PENALISED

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
        user, own = load(self.slates.users, term, 0), 0
        store(scratch, _ERRORS, 0, 0.0)
        for tier in range(len(self.slates.tiers)):
            item = self.slates.item(term, tier)
            scratch[_ERRORS, 0, tier] = score(weights, user, item)
            own = tier if item == load(self.slates.items, term, 0) else own
        scores = load(scratch, _ERRORS, 0) + load(self.log_sizes, 0, 0)
        odds = exp(scores - lane_max(scores))
        store(scratch, _ERRORS, 0, odds * (-importance / lane_sum(odds)))
        scratch[_ERRORS, 0, own] += importance
        return True

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        user, own = load(self.slates.users, term, 0), load(self.slates.items, term, 0)
        for k in range(width(scratch)):
            of_user, gradient = weights.get(user, k), zero(scratch)
            for_items = load(self.lanes, ITEM, k) * of_user
            for tier in range(len(self.slates.tiers)):
                item, error = self.slates.item(term, tier), scratch[_ERRORS, 0, tier]
                gradient += error * weights.get(item, k)
                weights.increase(item, k, load(self.steps, item, RATE) * error * for_items)
            penalised = load(self.lanes, PENALISED, k)
            weights.increase(
                own, k, -load(self.steps, own, SHRINKAGE) * penalised * weights.get(own, k)
            )
            for_user = load(self.steps, user, RATE) * load(self.lanes, USER, k) * gradient
            weights.increase(
                user, k, for_user - load(self.steps, user, SHRINKAGE) * penalised * of_user
            )


class RankingTrainer(Trainer):
    """`chosen` is users × items, and holds each distinct pair's weight."""

    first_rate = 0.15  # learning soon against overfitting soon
    patience = 4  # a ranking metric is noisier than an error

    def __init__(self, chosen: sparse.csr_array, settings: Settings) -> None:
        (n_users, n_items), rank, rng = chosen.shape, settings.rank, settings.rng
        counts = np.diff(chosen.indptr), np.bincount(chosen.indices, minlength=n_items)
        by_popularity = np.argsort(-counts[1], kind="stable")
        item_places = np.argsort(by_popularity).astype(np.int32)
        user_places = np.arange(n_items, n_items + n_users, dtype=np.int32)
        self._users, self._items = np.repeat(user_places, counts[0]), item_places[chosen.indices]
        self._importance = _importance(chosen.data).astype(np.float32)

        popularity = counts[1][by_popularity]
        self._edges = _tier_edges(popularity)
        sizes = np.diff(self._edges)
        self.length = len(sizes) + 1
        self._log_sizes = np.full((1, 1, LANES), -np.inf, np.float32)
        self._log_sizes[0, 0, : len(sizes)] = np.log(sizes)
        masks = np.ones((3, rank + 2))
        masks[:, rank:] = 0
        masks[ITEM, rank + 1] = _BIAS_RATE
        self._lanes = lanes.pack(masks, np.float32)

        self.n_held = trainer.n_held_out(chosen.nnz, settings, _MAX_HELD_OUT)
        watched = np.sort(
            rng.choice(chosen.nnz, self.n_held or min(chosen.nnz, _MAX_HELD_OUT), False)
        )
        self._held = watched[: self.n_held]
        self._held_importance = self._importance[self._held]
        self._importance[self._held] = 0
        self._first_bias = np.log(np.bincount(self._items, self._importance, n_items) + 0.5)
        self._watched = watched
        rivals, stand_for = sample_of(popularity, _RIVALS)
        users = self._users[watched]
        seen = (
            chosen[:, by_popularity[rivals]].astype(bool)[users - n_items].toarray().view(np.int8)
        )
        self._ranks = _Ranks(
            users, self._items[watched], rivals, stand_for, seen, self._lanes, np.empty(len(users))
        )

        visits = np.repeat(chosen.nnz / sizes, sizes)
        plan = trainer.plan_for(visits, chosen.nnz, self.length, settings)
        plan = planner.with_collisions(plan, np.concatenate([visits, counts[0]]) / chosen.nnz)
        places = np.concatenate([user_places, item_places])
        super().__init__(
            plan, places, counts, _penalties(settings.alpha, np.concatenate(counts)), settings
        )

    def start(self) -> None:
        super().start()
        rows = lanes.unpack(self.engine.weights, self.settings.rank + 2)
        rows[: len(self._first_bias), -1] = self._first_bias

    def rule(self, steps: np.ndarray) -> RankingStep:
        draws = self.settings.rng.integers(2**31, size=(len(self._edges) - 1, 2)) * 2 + 1
        tiers = np.column_stack([self._edges[:-1], np.diff(self._edges), draws])
        slates = Slates(self._users, self._items, tiers)
        return RankingStep(slates, self._importance, self._log_sizes, steps, self._lanes)

    def has_blown_up(self) -> bool:
        return not np.abs(self.model).max() < 100

    def check(self) -> Reading:
        """One less the mean of 1 / log₂(1 + rank): NDCG's discount, with no cut-off."""
        task = self._ranks._replace(table=self.model)
        cost = task.seen.size * self.model.shape[1]
        threads.run(task, len(task.users), self.settings.resources.real_threads, cost)
        gain = np.mean(1 / np.log2(1 + task.ranks))
        return Reading(math.nan, held_out=1 - float(gain))

    def stop_holding_out(self) -> None:
        self._importance[self._held] = self._held_importance


def _importance(weights: np.ndarray) -> np.ndarray:
    """About 1 for a typical weight. Counts of plays span millions, and would drown the rest."""
    if not weights.any():
        return weights
    damped = np.log1p(weights / np.median(weights[weights > 0]))
    return damped / damped[weights > 0].mean()


def _penalties(alpha: float, counts: np.ndarray) -> np.ndarray:
    return _PENALTY * alpha * (1 + _PER_PAIR * counts)


def _tier_edges(popularity: np.ndarray) -> np.ndarray:
    mass = np.cumsum(popularity.clip(1) ** _FLATTENING)
    n_tiers = min(LANES, len(mass))
    ends = np.searchsorted(mass, mass[-1] * np.arange(1, n_tiers) / n_tiers) + 1
    return np.unique(np.r_[0, np.maximum(ends, np.arange(1, n_tiers)), len(mass)])


def sample_of(counts: np.ndarray, size: int) -> Sample:
    """At most `size` items, at ranks of popularity that grow geometrically."""
    edges = np.unique(
        np.geomspace(size / 8, size / 8 + len(counts), size + 1).round() - size / 8
    ).astype(int)
    middles = (edges[:-1] + edges[1:]) // 2
    return Sample(np.argsort(-counts, kind="stable")[middles], np.diff(edges).astype(np.float32))


def fold_in(
    factors: Factors, items: np.ndarray, weights: np.ndarray, rivals: Sample, alpha: float
) -> np.ndarray:
    """The factors of a user who chose these items, with the softmax over them and the rivals."""
    items, repeats = np.unique(items, return_inverse=True)
    importance = _importance(np.bincount(repeats, weights))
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
    """Estimates where each pair's item ranks among those that its user has not seen."""

    users: np.ndarray
    items: np.ndarray
    rivals: np.ndarray
    stand_for: np.ndarray
    seen: np.ndarray  # pairs × rivals
    table: np.ndarray
    ranks: np.ndarray

    def work(self, thread: int, start: int, stop: int) -> None:
        weights = plain(self.table, N_GLOBALS)
        for pair in range(start, stop):
            user, rank = self.users[pair], 1.0
            own = score(weights, user, self.items[pair])
            for i in range(len(self.rivals)):
                is_ahead = score(weights, user, load(self.rivals, i, 0)) > own
                rank += load(self.stand_for, i, 0) * (is_ahead > load(self.seen, pair, i))
            self.ranks[pair] = rank
