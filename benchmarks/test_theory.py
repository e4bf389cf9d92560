"""The two plots of docs/theory.md. They count work, and time nothing."""

import numpy as np
import pytest
from scipy import sparse

import hogwild
from benchmarks import generators
from benchmarks.task import Task


def test_gd_against_sgd(record):
    task = Task(*generators.text_like(20_000, 2000), "log_loss", intercept=False, alpha=1e-3)
    best = task.fit(tol=1e-12).objective_
    for name, options in {
        "GD, step 1/L": {"solver": "gd"},
        "SGD, step 1/(μk)": {
            "solver": "sgd",
            "learning_rate": "optimal",
            "sampling": "with_replacement",
        },
    }.items():
        model = task.fit(
            mode="serial",
            tol=None,
            max_iter=120,
            callback=lambda *_: None,
            random_state=0,
            **options,
        )
        for check in model.history_:
            record(
                "gd-sgd.png",
                {"line": name, "x": check.epoch, "y": max(check.objective - best, 1e-10)},
            )


@pytest.mark.parametrize("n_features", [50, 500, 5000])
def test_updates_against_overlap(record, n_features):
    """A consistent least-squares problem has no noise, so only overlap can slow it down."""
    rng, n_rows = np.random.default_rng(0), 2**17
    X = sparse.csr_matrix(
        (np.ones(5 * n_rows), rng.integers(n_features, size=5 * n_rows), 5 * np.arange(n_rows + 1))
    )
    X.sum_duplicates()
    y = X @ rng.normal(size=n_features)
    degree, curvature = hogwild.analyze_conflicts(X).average_degree, 25 / n_features
    options = {
        "solver": "sgd",
        "mode": "atomic",
        "hot_features": 0,
        "sampling": "with_replacement",
        "learning_rate": "constant",
    }
    options |= {"penalty": None, "fit_intercept": False, "tol": None, "max_iter": 1}

    def is_solved(n_workers, n_updates):
        # The longest step that is stable at this overlap, with a margin.
        model = hogwild.HogwildRegressor(eta0=1 / (5 + n_workers * curvature), **options)
        model = hogwild.simulate(model, X[:n_updates], y[:n_updates], n_workers=n_workers)
        return np.mean((model.predict(X[-2000:]) - y[-2000:]) ** 2) < 1e-6 * y.var()

    for n_workers in 2 ** np.arange(0, 11):
        budgets = (int(32 * n_workers * 1.15**step) for step in range(80))
        needed = next((n for n in budgets if n <= n_rows and is_solved(int(n_workers), n)), None)
        if (
            needed and needed > 32 * n_workers
        ):  # else the least that the workers can share was enough
            record(
                "overlap.png",
                {"line": f"n/Δ̄_C = {n_rows / degree:.0f}", "x": int(n_workers), "y": needed},
            )
