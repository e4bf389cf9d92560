"""Racing threads, real and simulated."""

import tracemalloc
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest
from scipy import sparse
from sklearn.preprocessing import OneHotEncoder

import hogwild
from benchmarks import generators
from hogwild.engine import order, planner
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.pairs import Pairs
from hogwild.engine.plan import Plan
from hogwild.kernels.jit import compiled
from hogwild.linear.solvers.sdca.rows import LocalRows
from tests.support import estimator, objective, run_python

N_TERMS = 200_000


@compiled
class Increment(NamedTuple):
    """Adds 1 to both coordinates and to a global one, and notes what it read."""

    pairs: Pairs
    read: np.ndarray

    def footprint(self):
        return self.pairs

    def look_ahead(self, order, position, weights):
        pass

    def step(self, term, tick, weights, scratch):
        self.read[term] = weights.get(1, 0)
        return True

    def write(self, term, weights, scratch):
        weights.increase_global(-1, 0, 1.0)
        for coordinate in self.pairs.both(term):
            weights.increase(coordinate, 0, 1.0)


def count(plan):
    rule = Increment(Pairs(np.tile(np.int32([0, 1]), (N_TERMS, 1))), np.zeros(N_TERMS))
    engine = Engine(plan, new_table(2, (), float))
    engine.run(rule, order.in_sequence(N_TERMS), 1.0)
    return engine.table[1:], rule.read


@pytest.mark.parametrize("simulated", [False, True])
@pytest.mark.parametrize(
    ("mode", "n_hot"), [("atomic", 0), ("atomic", 1), ("locked", 0), ("hogwild", 2)]
)
def test_no_write_is_lost(mode, n_hot, simulated):
    totals, read = count(Plan(mode, 2, n_hot, period=100, simulated=simulated))
    np.testing.assert_array_equal(totals, N_TERMS)
    if mode == "locked":  # held from the read to the write
        np.testing.assert_array_equal(np.sort(read), np.arange(N_TERMS))


def test_simulated_reads_miss_one_write_of_each_other_worker():
    _, read = count(Plan("atomic", 8, simulated=True))
    turns = np.sort(read)[: N_TERMS - 8 * 256]  # until the first worker runs out of terms
    np.testing.assert_array_equal(turns, np.maximum(np.arange(len(turns)) - 7, 0))


def test_simulated_collisions_lose_shared_writes_only():
    totals, _ = count(Plan("hogwild", 8, n_hot=1, period=100, simulated=True))
    assert totals.tolist() == [N_TERMS, N_TERMS, N_TERMS / 8]


@pytest.mark.parametrize("n_terms", [1, 17, 5000, 70_001])
def test_orders_visit_every_term_once(n_terms):
    parts = order.split(order.shuffled(n_terms, np.random.default_rng(0)), 7)
    terms = [order.listed(part) for part in parts]
    np.testing.assert_array_equal(np.sort(np.concatenate(terms)), np.arange(n_terms))


@pytest.mark.parametrize(
    ("mode", "hot_features"),
    [("hogwild", "auto"), ("hogwild", 0), ("hogwild", 100), ("atomic", 100), ("locked", "auto")],
)
def test_two_threads_reach_the_serial_optimum(text, mode, hot_features):
    X, y = text
    model = estimator("hinge", mode=mode, hot_features=hot_features, n_jobs=2).fit(X, y)
    assert objective(model, X, y) <= 1.001 * estimator("hinge", mode="serial").fit(X, y).objective_


@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_error"])
@pytest.mark.parametrize("data", ["text", "click", "sorted"])
def test_simulated_crowds_need_few_more_epochs(request, data, loss):
    X, y = request.getfixturevalue("text" if data == "sorted" else data)
    if data == "sorted":
        X, y = X[np.argsort(y)], np.sort(y)
    serial = estimator(loss, mode="serial").fit(X, y)
    for n_workers, allowed in (8, 1.5), (64, 2.5):
        model = hogwild.simulate(estimator(loss), X, y, n_workers=n_workers)
        assert model.plan_.n_threads == n_workers
        assert objective(model, X, y) <= 1.001 * serial.objective_
        assert model.n_iter_ <= allowed * serial.n_iter_
        assert 0 < model.merge_work_ < model.plan_.n_hot / 4  # far from a merge a row


@pytest.mark.parametrize(
    ("loss", "options"), [("log_loss", {}), ("squared_hinge", {}), ("log_loss", {"penalty": "l1"})]
)
def test_many_classes_and_l1_at_64_workers(text, loss, options):
    X = text[0][:10_000]
    y = (X @ np.random.default_rng(0).normal(size=(X.shape[1], 2 if options else 5))).argmax(axis=1)
    model = hogwild.simulate(estimator(loss, **options), X, y, n_workers=64)
    assert (
        objective(model, X, y)
        <= 1.001 * estimator(loss, mode="serial", **options).fit(X, y).objective_
    )


@pytest.mark.parametrize("hot_features", ["auto", 0])
@pytest.mark.parametrize("data", ["text", "click"])
def test_sgd_at_64_workers(request, data, hot_features):
    X, y = request.getfixturevalue(data)
    options = {"solver": "sgd", "tol": None, "max_iter": 10}
    model = hogwild.simulate(
        estimator("log_loss", hot_features=hot_features, **options), X, y, n_workers=64
    )
    assert (
        model.objective_
        < 1.05 * estimator("log_loss", mode="serial", **options).fit(X, y).objective_
    )


def test_simulation_repeats_and_leaves_the_estimator_alone(text):
    model = estimator("log_loss", random_state=None)
    first, second = (hogwild.simulate(model, *text, n_workers=8) for _ in range(2))
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert first.plan_.simulated
    assert not hasattr(model, "coef_")
    assert not first.fit(*text).plan_.simulated


@pytest.mark.parametrize("solver", ["sdca", "sgd"])
def test_the_safeguard_undoes_epochs_and_backs_off(monkeypatch, solver):
    rng = np.random.default_rng(0)
    X = sparse.csr_matrix(rng.normal(size=(4000, 1)) + 0.3 * rng.normal(size=(4000, 60)))
    y = X @ rng.normal(size=60) + rng.normal(size=4000)
    plan_for = planner.plan_for
    monkeypatch.setattr(
        planner, "plan_for", lambda *a: replace(plan_for(*a), n_hot=30, damping=1e-3)
    )
    options = {"tol": None, "max_iter": 200, "eta0": 0.01} if solver == "sgd" else {}
    model = hogwild.simulate(
        estimator("squared_error", solver=solver, alpha=0.01, **options), X, y, n_workers=64
    )
    assert model.plan_.back_offs > 0
    # SGD's safeguard promises only to keep it below its start; SDCA's leads on to the optimum.
    best = estimator("squared_error", alpha=0.01, mode="serial").fit(X, y).objective_
    assert objective(model, X, y) < (y.var() / 2 if solver == "sgd" else 1.001 * best)


def test_a_slow_divergence_backs_off(monkeypatch):
    X, y = generators.text_like(2000, 20_000, 300)
    stale = Plan("hogwild", 2, 20_000, 500, simulated=True)  # each dual still rises
    monkeypatch.setattr(planner, "plan_for", lambda *_: stale)
    # Further steps on the rows that move have a shorter period, and would mend it.
    monkeypatch.setattr("hogwild.linear.solvers.sdca.rows._RESTLESS", 0.0)
    model = estimator("log_loss", alpha=2e-4, fit_intercept=False, max_iter=100)
    model = hogwild.simulate(model, X, y, n_workers=2)
    assert model.plan_.back_offs > 0 and model.gap_ <= 1e-3


def test_a_slow_fit_that_loses_many_writes_gives_up_threads():
    X, y = generators.text_like(2100, 20_000, words=230)
    X.data = np.ceil(15 * X.data)
    model = hogwild.simulate(estimator("huber", penalty="l1"), X, 2.0 * y, n_workers=64)
    assert model.objective_ == pytest.approx(objective(model, X, 2.0 * y))
    assert model.gap_ <= 1e-3
    assert model.plan_.n_threads < 64


def test_32_real_threads():
    code = """
        from tests.support import *
        for X, y in documents(), clicks():
            for loss in "hinge", "log_loss":
                model = estimator(loss, n_jobs=32, max_iter=3, tol=None).fit(X, y)
                assert model.plan_.n_threads > 2
                model.set_params(tol=1e-3, max_iter=1000).fit(X, y)
                best = estimator(loss, mode="serial").fit(X, y).objective_
                assert model.gap_ <= 1e-3 and objective(model, X, y) <= 1.001 * best
    """
    run_python(code, NUMBA_NUM_THREADS="32")


def test_a_fit_copies_at_most_the_indices():
    X, y = generators.text_like(20_000, 20_000, words=700)
    model = estimator("log_loss", hot_features=1000, n_jobs=2).fit(X, y)
    tracemalloc.start()
    model.fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert X.indices.nbytes < peak < 1.5 * X.indices.nbytes


def test_many_rare_classes_under_a_strong_penalty():
    """Every row bends a rare class's squared hinge, though few add to its objective."""
    X, _ = generators.text_like(6000, 2000, words=12)
    y = np.sort(np.random.default_rng(0).integers(100, size=6000))
    model = hogwild.simulate(estimator("squared_hinge", C=0.01, solver="sdca"), X, y, n_workers=2)
    assert model.n_iter_ <= 6 and model.plan_.back_offs == 0


@pytest.mark.parametrize("gain", [-np.inf, np.inf, np.nan])
def test_an_epoch_that_overflows_is_undone(monkeypatch, text, gain):
    X, y = text[0][:5000], text[1][:5000]
    ascend, gains = LocalRows.ascend, [gain]

    def overflowing(rows, *arguments):
        totals = ascend(rows, *arguments)
        if gains:
            rows.table[:] = np.inf
            return totals._replace(gain=gains.pop())
        return totals

    monkeypatch.setattr(LocalRows, "ascend", overflowing)
    model = hogwild.simulate(estimator("squared_error"), X, y, n_workers=2)
    assert model.plan_.back_offs == 1 and model.gap_ <= 1e-3


def log_by_user(n_users, n_items):
    rng = np.random.default_rng(0)
    users, items = np.divmod(np.arange(n_users * n_items), n_items)
    margins = rng.normal(size=n_users)[users] + rng.normal(size=n_items)[items]
    y = np.sign(margins + rng.logistic(size=len(users)))
    return OneHotEncoder().fit_transform(np.c_[users, items]), y


def test_rows_that_are_sorted_by_user_converge_almost_as_fast():
    X, y = log_by_user(5000, 60)
    mixed = np.random.default_rng(0).permutation(len(y))
    model = estimator("log_loss", C=100, solver="sdca", n_jobs=1)
    assert model.fit(X, y).n_iter_ <= 2 * model.fit(X[mixed], y[mixed]).n_iter_


def test_64_workers_do_not_race_for_one_users_weight():
    X, y = log_by_user(2500, 6)
    model = estimator("log_loss", penalty="l1", C=30, n_jobs=1)
    crowd = hogwild.simulate(model, X, y, n_workers=64)
    assert crowd.gap_ <= 1e-3 and crowd.n_iter_ <= 2.5 * model.fit(X, y).n_iter_
