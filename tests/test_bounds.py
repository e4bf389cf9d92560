"""Each guarantee against real runs under its hypotheses."""

import math

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn.svm import LinearSVC

import hogwild
from hogwild import bounds
from tests.support import estimator, losses, objective, slopes

ALPHA, N = 0.05, 2000
rng = np.random.default_rng(0)
X = sparse.random(N, 40, 0.05, "csr", rng=rng)
Y = np.where(X @ rng.normal(size=40) + 0.3 * rng.normal(size=N) > 0, 1, -1)
TEXTBOOK = {
    "alpha": ALPHA,
    "fit_intercept": False,
    "hot_features": 0,
    "tol": None,
    "sampling": "with_replacement",
}


def value(w, loss="log_loss"):
    return losses(loss, X @ w, Y).mean() + ALPHA * w @ w / 2


def gradient(w):
    return X.T @ slopes("log_loss", X @ w, Y) / N + ALPHA * w


BEST = optimize.minimize(value, np.zeros(40), jac=gradient, options={"gtol": 1e-12}).x


@pytest.fixture(scope="module")
def constants():
    return bounds.estimate_constants(X, Y, "log_loss", ALPHA, optimum=BEST)


def test_constants(constants):
    assert (
        pytest.approx(np.linalg.norm(X.toarray(), 2) ** 2 / N / 4 + ALPHA, rel=1e-3) == constants.L
    )
    assert constants.initial_gap == pytest.approx(math.log(2) - value(BEST))
    assert (
        np.linalg.norm(gradient(0 * BEST)) <= constants.B * (1 + 1e-9) < constants.G < constants.M
    )
    assert (
        pytest.approx(constants.R, rel=1e-3) == bounds.estimate_constants(X, Y, "log_loss", ALPHA).R
    )


def test_gradient_descent(constants):
    norms = [gradient(0 * BEST) @ gradient(0 * BEST)]
    for k in range(1, 7):
        w = estimator("log_loss", solver="gd", max_iter=k, **TEXTBOOK).fit(X, Y).coef_[0]
        assert min(norms) <= bounds.gd_gradient_norm(constants, k)
        assert value(w) - value(BEST) <= bounds.gd_suboptimality(constants, k) + 1e-14
        norms.append(gradient(w) @ gradient(w))
    assert bounds.gd_suboptimality(constants, 6) < 1e-3 * constants.initial_gap


def test_averaged_subgradient():
    best = (
        LinearSVC(loss="hinge", C=1 / (ALPHA * N), fit_intercept=False, tol=1e-10)
        .fit(X, Y)
        .coef_[0]
    )
    constants = bounds.estimate_constants(X, Y, "hinge", ALPHA, optimum=best)
    for steps in 4, 30, 300:
        step = bounds.subgradient_step(constants, steps)
        model = estimator("hinge", solver="gd", max_iter=steps, eta0=step, **TEXTBOOK).fit(X, Y)
        assert objective(model, X, Y) - value(best, "hinge") <= bounds.subgradient_suboptimality(
            constants, steps
        )
    with pytest.raises(ValueError, match="smooth"):
        bounds.gd_suboptimality(constants, 1)


def mean_distance(fit):
    return np.mean([np.sum((fit(seed).coef_[0] - BEST) ** 2) for seed in range(10)])


@pytest.mark.parametrize("epochs", [5, 50])
def test_sgd(constants, epochs):
    options = {
        "solver": "sgd",
        "learning_rate": "optimal",
        "eta0": 1 / ALPHA,
        "max_iter": epochs,
        **TEXTBOOK,
    }
    distance = mean_distance(
        lambda seed: estimator("log_loss", random_state=seed, **options).fit(X, Y)
    )
    assert distance <= bounds.sgd_distance(constants, epochs * N + 1) < constants.R**2 / 2


def test_hogwild(constants):
    epsilon = constants.R**2 / 10
    overlap, step, updates = bounds.hogwild_guarantee(constants, epsilon)
    assert overlap == pytest.approx(N / hogwild.analyze_conflicts(X).average_degree)
    options = {
        "solver": "sgd",
        "learning_rate": "constant",
        "eta0": step,
        "mode": "atomic",
        **TEXTBOOK,
    }

    def fit(seed):
        model = estimator("log_loss", random_state=seed, max_iter=math.ceil(updates / N), **options)
        return hogwild.simulate(model, X, Y, n_workers=int(overlap) + 1)

    assert fit(0).plan_.overlap == int(overlap) > 1
    assert mean_distance(fit) <= epsilon
