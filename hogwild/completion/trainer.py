"""What learning from ratings and learning to rank share: the table, the step sizes and the run.

A user's row is (factors, bias, 1) and an item's is (factors, 1, bias), so that one dot product
gives the whole score.
"""

import math
from typing import NamedTuple

import numpy as np

from hogwild.engine import planner
from hogwild.engine.costs import Workload
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.epoch import Rule
from hogwild.engine.loop import Loop, Solver
from hogwild.engine.order import longest_shift, shuffled
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.weights import N_GLOBALS, Weights
from hogwild.kernels import lanes
from hogwild.kernels.jit import inlined
from hogwild.kernels.lanes import lane_sum, width, zero

RATE, SHRINKAGE = range(2)

_MIN_HELD_OUT = 20  # fewer say nothing, so the training error stops the fit instead
WARM_UP = 3  # epochs in which factors may still be leaving 0, so that a flat error ends no fit
_HALF_RATE_AFTER = 300.0  # a coordinate's updates: a longer wait learns sooner, but stays noisier
_COOLING = 0.1  # with each epoch, so that coordinates with few ratings settle too
_LAST_EPOCH = 0.5  # of the usual step, to settle the noise as the held-out terms join
_START = 0.07  # the spread of the first factors at rank 32: leaving 0 soon against lasting noise


class Factors(NamedTuple):
    """A score is user_bias + item_bias + users · items."""

    users: np.ndarray
    items: np.ndarray
    user_bias: np.ndarray
    item_bias: np.ndarray


class Settings(NamedTuple):
    rank: int
    alpha: float
    held_share: float
    resources: Resources
    rng: np.random.Generator


@inlined
def score(weights: Weights, user: int, item: int) -> float:
    total = zero(weights.table)
    for k in range(width(weights.table)):
        total += weights.get(user, k) * weights.get(item, k)
    return lane_sum(total)


def plan_for(visits: np.ndarray, n_terms: int, length: int, settings: Settings) -> Plan:
    """The plan for terms that touch `length` rows each, of which `visits` counts those per row."""
    floats = math.prod(lanes.shape_for(settings.rank + 2))
    work = Workload(n_terms, _cost(length, settings.rank), visits / n_terms, floats)
    return planner.plan_for(work, settings.resources)


def n_held_out(n_terms: int, settings: Settings, most: int) -> int:
    size = min(int(settings.held_share * n_terms), most)
    return size if size >= _MIN_HELD_OUT else 0


def _cost(length: int, rank: int) -> float:
    return 3.0 * length * lanes.shape_for(rank + 2)[0]


class Trainer(Solver):
    """SGD on terms that each pair a user with an item. A subclass has the rule and the errors.

    `places` has the coordinate of each user, and then of each item.
    """

    mean, scale = 0.0, 1.0  # of the ratings, if there are any
    first_rate: float
    default_rank: int
    patience: int  # by default
    length: int  # the rows that a term touches
    n_held: int  # terms that are held out
    age: int  # epochs since the factors were drawn

    def __init__(
        self,
        plan: Plan,
        places: np.ndarray,
        counts: tuple[np.ndarray, np.ndarray],
        penalties: np.ndarray,
        settings: Settings,
    ) -> None:
        self.settings, self.places, self.n_users = settings, places, len(counts[0])
        self.n_terms = int(counts[0].sum())
        self._counts, self._penalties = np.empty((2, len(places)), np.float32)
        self._counts[places] = np.concatenate(counts).clip(1)
        self._penalties[places] = penalties
        self._penalties /= self._counts
        shape = lanes.shape_for(settings.rank + 2)
        self.engine = Engine(plan, new_table(len(places), shape, np.float32))
        self._boldness = 1.0
        self.start()

    def rule(self, steps: np.ndarray) -> Rule:
        """The next epoch's step rule, given each coordinate's RATE and SHRINKAGE."""
        raise NotImplementedError

    def has_blown_up(self) -> bool:
        raise NotImplementedError

    def stop_holding_out(self) -> None:
        raise NotImplementedError

    def start(self) -> None:
        rank, self.model, self.age = self.settings.rank, self.engine.table, 0
        rows = lanes.unpack(self.engine.weights, rank + 2)
        noise = np.frombuffer(self.settings.rng.bytes(len(rows) * rank), np.int8).reshape(-1, rank)
        np.multiply(noise, np.float32(math.sqrt(12 * 32 / rank) * _START / 256), out=rows[:, :rank])
        rows[self.places[: self.n_users], rank:] = 0, 1
        rows[self.places[self.n_users :], rank:] = 1, 0

    def epoch(self) -> bool:
        updates = self._counts * (self.age + 0.5)
        rate = self._boldness * self.first_rate / (1 + _COOLING * self.age)
        rates = rate / np.sqrt(1 + 3 * updates / _HALF_RATE_AFTER)
        steps = np.empty((len(rates), 2), np.float32)
        steps[:, RATE], steps[:, SHRINKAGE] = rates, -np.expm1(-rates * self._penalties)
        if n_hot := self.engine.plan.n_hot:
            contraction = rates[:n_hot] * self._counts[:n_hot] / self.n_terms
            self.engine.damp_merges(np.concatenate([np.zeros(N_GLOBALS), contraction]))
        order = shuffled(self.n_terms, self.settings.rng, longest_shift(self.engine.plan))
        self.engine.run(self.rule(steps), order, _cost(self.length, self.settings.rank))
        self.age += 1
        return not self.has_blown_up()

    def undo(self) -> None:
        """Start again, with a safer plan. Steps only get shorter, so fits blow up early."""
        self.engine = self.engine.replanned(self.engine.plan.backed_off())
        self.engine.table[:] = 0
        self._boldness /= 2
        self.start()

    def run(self, loop: Loop) -> bool:
        """The loop's epochs, and one more from its best model that takes in the held-out terms."""
        try:
            finished = loop.run()
        finally:
            best = loop.model if loop.model is not self.model else self.model.copy()
            self.model[:] = best
        self.stop_holding_out()
        self._boldness *= _LAST_EPOCH
        with np.errstate(all="ignore"):
            if not self.epoch():
                self.model[:] = best
        loop.n_iter += 1
        loop.progress.record(loop.n_iter, self.check().objective, math.nan)
        return finished

    def factors(self) -> Factors:
        """In the order of the ids."""
        rank = self.settings.rank
        rows = lanes.unpack(self.engine.weights, rank + 2)[self.places]
        users, items = rows[: self.n_users], rows[self.n_users :]
        biases = users[:, rank].astype(float), items[:, rank + 1].astype(float)
        return Factors(users[:, :rank], items[:, :rank], *biases)
