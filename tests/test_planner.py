"""The cost model, and the plans that it leads to."""

import numpy as np
import pytest

from hogwild.engine import planner
from hogwild.engine.costs import Workload
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources


def zipf(n_terms, n_coordinates, length, floats=1):
    share = 1 / np.arange(1, n_coordinates + 1)
    share = np.random.default_rng(0).permutation(np.minimum(length * share / share.sum(), 1))
    return Workload(n_terms, 20.0 + length, share, floats)


WORKLOADS = {
    "text": zipf(700_000, 50_000, 80),
    "long documents": zipf(25_000, 400_000, 300),
    "clicks": zipf(1_000_000, 2_000_000, 39),
    "many classes": zipf(100_000, 50_000, 10, floats=48),
    "uniform": Workload(400_000, 40.0, np.full(200_000, 1e-4)),
    "dense": Workload(50_000, 3020.0, np.ones(3000)),
    "empty": Workload(1_000_000, 20.0, np.zeros(10)),
}


@pytest.fixture
def plan_on(monkeypatch):
    def plan_on(cores, work, **options):
        monkeypatch.setattr(planner.threads, "available_threads", lambda _: cores)
        return planner.plan_for(work, Resources(**options))

    return plan_on


@pytest.mark.parametrize("name", WORKLOADS)
def test_more_cores_never_give_a_slower_plan(plan_on, name):
    work = WORKLOADS[name]
    plans = [plan_on(cores, work) for cores in (*range(1, 19), 31, 32, 33, 64, 65, 128)]
    speeds = np.array([work.speed_up(plan) for plan in plans])
    assert (np.diff(speeds) >= -1e-12).all() and speeds[-1] > 1.5
    assert all(plan.overlap <= work.n_terms / 30 for plan in plans)


def test_threads_stay_idle_where_they_would_not_pay_unless_asked_for(plan_on):
    small, crowded = zipf(5000, 1000, 20), zipf(20_000, 20_000, 100, floats=160)
    assert plan_on(64, small).n_threads == 1
    assert 1 < plan_on(64, crowded).n_threads < 64
    assert plan_on(64, small, n_jobs=64).n_threads == 64


@pytest.mark.parametrize("cores", [2, 64])
def test_a_wide_model_has_a_lock_free_tail_and_a_dense_one_has_none(plan_on, cores):
    clicks = plan_on(cores, WORKLOADS["clicks"])
    assert 500 < clicks.n_hot < 200_000 and 0 < clicks.collisions < 0.02
    assert plan_on(cores, WORKLOADS["dense"]).n_hot == 3000


def test_collisions_follow_their_formula():
    work = WORKLOADS["text"]
    tail = np.sort(work.share)[:-100]
    found = work.costs_of(Plan("hogwild", 8, n_hot=100)).collisions.item()
    assert found == pytest.approx(7 * tail @ tail / work.share.sum())


@pytest.mark.parametrize("n_hot", [1, 50, 3000])
def test_hot_columns_come_first_among_ties_and_unseen_ones(n_hot):
    share = np.round(zipf(1, 5000, 1).share, 4)
    share[-1] = 1
    ranking = planner.hot_first(share, n_hot)
    np.testing.assert_array_equal(np.sort(ranking), np.arange(5000))
    assert share[ranking[:n_hot]].min() >= share[ranking[n_hot:]].max()
    assert planner.hot_first(share[ranking], n_hot) is None
