"""Merges, with a thread that stalls."""

import itertools
from typing import NamedTuple

import numpy as np
import pytest

from hogwild.engine import order, replicas
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.pairs import Pairs
from hogwild.engine.plan import Plan
from hogwild.kernels import threads
from hogwild.kernels.intrinsics import fetch_max
from hogwild.kernels.jit import compiled

N_TERMS, PERIOD = 10_000, 100


@compiled
class StallOnce(NamedTuple):
    """Counts in a hot weight. The first term waits until the last has been written."""

    pairs: Pairs
    finished: np.ndarray
    read: np.ndarray

    def footprint(self):
        return self.pairs

    def look_ahead(self, order, position, weights):
        pass

    def step(self, term, tick, weights, scratch):
        for _ in range(2_000_000_000 if term == 0 else 0):
            if fetch_max(self.finished, 0, 0) == N_TERMS - 1:
                break
        self.read[term] = weights.get(0, 0)
        return True

    def write(self, term, weights, scratch):
        weights.increase(0, 0, 1.0)
        fetch_max(self.finished, 0, term)


@pytest.mark.skipif(threads.available_threads() < 2, reason="needs two threads")
def test_one_thread_finishes_the_epoch_while_the_other_stalls():
    rule = StallOnce(Pairs(np.zeros((N_TERMS, 2), np.int32)), np.zeros(1, int), np.zeros(N_TERMS))
    engine = Engine(Plan("hogwild", 2, n_hot=1, period=PERIOD), new_table(1, (), float))
    engine.run(rule, order.in_sequence(N_TERMS), 1.0)
    np.testing.assert_array_equal(rule.read[PERIOD:], np.arange(N_TERMS - PERIOD))
    assert engine.weights[0] == N_TERMS


class Memory:
    """Runs the merge code as plain Python, and calls `stall` before one access to memory."""

    def __init__(self, monkeypatch):
        self.accesses, self.stall_at, self.stall = 0, None, None
        for name in "load", "store", "add", "fetch_max":
            monkeypatch.setattr(replicas, name, getattr(self, name))

    def load(self, array, i, _=0):
        self.accesses += 1
        if self.accesses == self.stall_at:
            self.stall()
        return array[i]

    def store(self, array, i, _, value):
        self.load(array, i)
        array[i] = value

    def add(self, array, i, _, value):
        array[i] = self.load(array, i) + value

    def fetch_max(self, array, i, value):
        old = int(self.load(array, i))
        array[i] = max(old, value)
        return old


def take_turn(shared, thread):
    """Adds 1 to every weight, so that weights which differ show a torn read."""
    shared.merge(thread)
    seen = shared.own[thread].copy()
    shared.own[thread] += 1
    assert np.ptp(seen) == 0
    return seen[0]


@pytest.mark.parametrize("n_threads", [2, 3, 8])
def test_a_thread_may_stall_anywhere_in_a_merge(monkeypatch, n_threads):
    memory = Memory(monkeypatch)
    for point in itertools.count(1):
        shared = replicas.new_replicas(np.zeros(3), np.zeros((n_threads, 3)))
        seen = []

        def others_go_on(shared=shared, seen=seen):
            seen.extend(take_turn(shared, t) for _ in range(4) for t in range(1, n_threads))

        for thread in range(n_threads):
            take_turn(shared, thread)
        memory.stall_at, memory.stall = memory.accesses + point, others_go_on
        take_turn(shared, 0)
        if not seen:
            break
        turns = n_threads + 1 + len(seen)
        assert seen[-1] >= turns - 2 * n_threads  # each thread's last turn, and one on its way
        shared.work(0, 0, 3)
        assert shared.first.tolist() == [turns] * 3
    assert point > 20


def test_the_work_of_a_merge_grows_with_the_logarithm_of_the_threads(monkeypatch):
    memory, accesses = Memory(monkeypatch), []
    for n_threads in 2, 64:
        shared = replicas.new_replicas(np.zeros(100), np.zeros((n_threads, 100)))
        take_turn(shared, 1)
        memory.accesses = 0
        take_turn(shared, 1)
        accesses.append(memory.accesses)
    assert accesses[1] < 3 * accesses[0]


@compiled
class CountTurns(NamedTuple):
    """Notes for each term how many its thread has taken."""

    pairs: Pairs
    turns: np.ndarray

    def footprint(self):
        return self.pairs

    def look_ahead(self, order, position, weights):
        pass

    def step(self, term, tick, weights, scratch):
        scratch[0] += 1
        self.turns[term] = scratch[0]
        return False

    def write(self, term, weights, scratch):
        pass


@pytest.mark.parametrize("plan", [Plan("hogwild", 2), Plan("hogwild", 2, n_hot=1, period=PERIOD)])
def test_a_run_can_be_kept_to_one_thread(plan):
    n_terms = 2_000_000
    rule = CountTurns(Pairs(np.zeros((n_terms, 2), np.int32)), np.zeros(n_terms))
    Engine(plan, new_table(1, (), float)).run(rule, order.in_sequence(n_terms), 1.0, alone=True)
    np.testing.assert_array_equal(rule.turns, 1 + np.arange(n_terms))
