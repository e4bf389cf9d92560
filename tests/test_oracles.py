"""Each solver in serial mode against a slow, obvious NumPy version, step for step."""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import expit

from hogwild.engine import order
from hogwild.engine.engine import Engine
from hogwild.linear.solvers.sdca import solver, stiffness
from tests.support import EPSILON, data_for, estimator, slopes

SERIAL = {"mode": "serial", "tol": None, "alpha": 0.01}


@pytest.fixture
def events(monkeypatch):
    """The rows that the engine visits."""
    log, run = [], Engine.run

    def spy(self, rule, rows, *rest):
        log.extend(order.listed(rows).tolist())
        run(self, rule, rows, *rest)

    monkeypatch.setattr(Engine, "run", spy)
    return log


def assert_same_model(model, w, b):
    np.testing.assert_allclose(model.coef_.ravel(), w, rtol=1e-7, atol=1e-9)
    np.testing.assert_allclose(model.intercept_, [b], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("hinge", {"learning_rate": "constant"}),
        ("squared_hinge", {"learning_rate": "optimal"}),
        ("log_loss", {"learning_rate": "decay"}),
        ("log_loss", {"learning_rate": "constant", "sampling": "with_replacement"}),
        ("hinge", {"learning_rate": "decay", "penalty": "elasticnet"}),
        ("huber", {"learning_rate": "decay"}),
        ("squared_error", {"learning_rate": "decay"}),
    ],
)
def test_sgd(events, loss, options):
    X, y = data_for(loss)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    model = estimator(loss, solver="sgd", eta0=0.02, max_iter=3, **SERIAL, **options).fit(
        X, y, weights
    )
    l1 = 0.01 * 0.15 * ("penalty" in options)
    l2, dense = 0.01 - l1, X.toarray()
    rarity = len(y) / (dense != 0).sum(axis=0)
    w, b = (
        np.zeros(X.shape[1]),
        np.average(y, weights=weights) if loss in ("huber", "squared_error") else 0.0,
    )
    for k, row in enumerate(events):
        rate = {"constant": 0.02, "optimal": 1 / (50 + l2 * k), "decay": 0.02 / (1 + k // len(y))}[
            model.learning_rate
        ]
        slope = weights[row] / weights.mean() * slopes(loss, dense[row] @ w + b, y[row])
        own = dense[row] != 0
        w = w - rate * (slope * dense[row] + own * l2 * rarity * w)
        w = np.sign(w) * np.maximum(np.abs(w) - own * rate * l1 * rarity, 0)
        b -= rate * slope
    assert len(events) == 3 * len(y)
    assert (len(set(events[: len(y)])) < len(y)) == ("sampling" in options)
    assert_same_model(model, w, b)


def test_sgd_average_weights_the_iterates_by_their_age():
    X, y = data_for("hinge", n_rows=10)  # so few that an epoch gives one iterate
    options = {"solver": "sgd", "eta0": 0.02, **SERIAL}
    iterates = [estimator("hinge", max_iter=n, **options).fit(X, y).coef_ for n in (1, 2, 3)]
    averaged = estimator("hinge", max_iter=3, average=True, **options).fit(X, y)
    np.testing.assert_allclose(averaged.coef_, np.average(iterates, axis=0, weights=[1, 2, 3]))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge", "log_loss"])
def test_gd(loss):
    X, y = data_for(loss)
    design = np.column_stack([X.toarray(), np.ones(len(y))])
    top = np.linalg.eigvalsh(design.T @ design / len(y))[-1] * (1 + 1e-4)
    step = (
        0.1 if loss == "hinge" else 1 / ({"squared_hinge": 2, "log_loss": 0.25}[loss] * top + 0.01)
    )
    model = estimator(
        loss, solver="gd", max_iter=20, eta0=step if loss == "hinge" else None, **SERIAL
    ).fit(X, y)
    iterates = [np.zeros(design.shape[1])]
    for _ in range(20):
        v = iterates[-1]
        iterates.append(
            v
            - step * (design.T @ slopes(loss, design @ v, y) / len(y) + 0.01 * np.append(v[:-1], 0))
        )
    v = np.mean(iterates[:-1], axis=0) if loss == "hinge" else iterates[-1]
    np.testing.assert_allclose(np.append(model.coef_, model.intercept_), v, atol=1e-6)


TERMS = [  # the lowest, highest and root stiffness, γ, and the momentum after so many epochs
    (0.1, 0.3, 0.1, 0.05, 0),
    (0.1, 0.3, 0.1, 0.2, 0),
    (0.02, 1.0, 0.3, 0.1, 1 / 4),
    (0.5, 0.5, 0.0, 0.1, 2 / 5),
]


def best_dual(loss, margin, y, dual, curvature):
    if loss == "log_loss":  # the safe Newton step, then a secant step where that is stiff
        p, goal = abs(dual), expit(-y * margin)
        nearest = np.clip(0.5, *sorted([p, goal]))
        bend = nearest * (1 - nearest)
        if curvature * bend > 1 and abs(goal - p) > 1e-13:
            first = p + (goal - p) / (1 + curvature * bend)
            bend = np.clip(
                (first - goal) / (np.log(first / (1 - first)) + y * margin), bend / 16, bend
            )
        return y * (p + (goal - p) / (1 + curvature * bend))
    # Otherwise the exact step: where the dual equals the slope at the margin that it leads to.
    return brentq(
        lambda a: a + slopes(loss, margin + curvature * (a - dual), y),
        -100,
        100,
        xtol=1e-14,
        maxiter=500,
    )


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "loss", ["hinge", "squared_hinge", "log_loss", "squared_error", "huber", "epsilon_insensitive"]
)
def test_sdca(events, monkeypatch, loss, fit_intercept):
    """Under proximal terms and momenta that the test dictates."""
    script = iter(TERMS)

    def dictate(*_):
        events.append(term := next(script))
        return stiffness.Setting(
            stiffness.Stiffness(*term[:3], 0.0), np.asarray(term[3]), 0.0, False
        )

    monkeypatch.setattr(stiffness, "choose", dictate)
    monkeypatch.setattr(
        solver, "steer", lambda control, *_: control._replace(streak=control.streak + 1)
    )
    X, y = data_for(loss)
    model = estimator(loss, max_iter=len(TERMS), fit_intercept=fit_intercept, **SERIAL).fit(X, y)
    assert getattr(model, "epsilon", EPSILON) == EPSILON
    dense, n = X.toarray(), len(y)
    size = X.shape[1] + fit_intercept
    design = np.column_stack([dense, np.ones(n)])[:, :size]
    mean, variance, prior = design.mean(axis=0), dense.var(axis=0), np.mean(y > 0)
    result, duals = np.zeros(size), np.zeros(n)
    if fit_intercept:
        result[-1] = np.log(prior / (1 - prior)) if loss == "log_loss" else y.mean()
    previous = result
    for event in events:
        if isinstance(event, tuple):
            lowest, highest, root, gamma, momentum = event
            kappa = np.clip(root * variance**0.5, lowest * variance, highest * variance)
            K = np.diag(np.append(kappa, 0)[:size]) + gamma * np.outer(mean, mean)
            inverse = np.linalg.inv(K + np.diag(np.append(np.full(X.shape[1], 0.01), 0)[:size]))
            anchor, previous = K @ (result + momentum * (result - previous)), result
        else:
            x = design[event]
            duals[event] = best_dual(loss, x @ result, y[event], duals[event], x @ inverse @ x / n)
        result = inverse @ (design.T @ duals / n + anchor)
    assert_same_model(model, result[: X.shape[1]], result[-1] * fit_intercept)
