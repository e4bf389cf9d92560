"""Logistic loss on worker processes of this one machine, against dask-ml."""

import importlib.util

import dask.array as da

import hogwild
from benchmarks import generators
from benchmarks.clusters import cluster, spread
from benchmarks.peers import ITERATIONS, Solver
from benchmarks.race import TARGET, Result, attempt, cheapest
from benchmarks.task import Task
from benchmarks.timing import Timing

_PATIENCE = 5  # times our time


def dask_ml(task, X, y, limit):
    """Each solver's name and its cheapest run."""
    from dask_ml.linear_model import LogisticRegression
    from sparse import GCXS

    X = X.map_blocks(GCXS.from_scipy_sparse, dtype=float).persist()  # the form that it takes
    options = {"tol": 1e-12, "fit_intercept": False, "solver_kwargs": {"normalize": False}}

    def best(name):
        def fit(iterations, _):
            return LogisticRegression(solver=name, max_iter=iterations, **options).fit(
                X, y
            ).coef_, 0

        solver = Solver(name, ITERATIONS, fit)
        fit(1, None)  # it compiles
        return cheapest(lambda rung: attempt(task, solver, 1, rung), len(ITERATIONS), limit, 0)

    return {f"dask-ml {name}": best(name) for name in ("lbfgs", "admm")}


def test_dask(size, ours, record, tmp_path):
    task, n_workers = Task(*generators.text_like(size(200_000)), "log_loss", intercept=False), 2
    with cluster(n_workers):
        X = spread(task.X64, n_workers, tmp_path)
        y = da.from_array(task.y > 0, X.chunks[:1]).persist()
        model = hogwild.dask.DaskHogwildClassifier(
            "log_loss", alpha=task.alpha, fit_intercept=False
        )
        timing, model = ours(lambda: model.fit(X, y))
        assert task.error(model.coef_, 0) <= TARGET
        row = {
            "shape": task.shape,
            "workers": n_workers,
            "rounds": model.n_iter_,
            "bytes a round and worker": f"{model.bytes_per_round_ / 1e6:.1f} MB",
        }
        if not importlib.util.find_spec("dask_ml"):
            return record("dask", row | {"hogwild": str(timing), "peer": "dask-ml is missing"})
        runs = dask_ml(task, X, y, _PATIENCE * timing.median)
    name, run = min(runs.items(), key=lambda each: (each[1].finish, each[1].error))
    result = Result(timing, name, Timing([run.seconds]), not run.has_hit)
    return record("dask", row | result.columns)
