"""The planner's cost model against measurements, and beyond the cores that there are."""

import numpy as np
import pytest

from benchmarks.task import Task
from benchmarks.timing import Timing, once, times
from hogwild.data import columns, validation
from hogwild.engine import planner

DATA = ["text-like", "click-like", "IMDB", "flights"]


def workload(X):
    matrix = validation.as_matrix(X, 1)
    return planner.workload(matrix, columns.describe(matrix, 1).share)


@pytest.mark.parametrize("data", DATA)
def test_hot_sets(load, record, data):
    task = Task(*load(data), "log_loss")
    work, n_columns = workload(task.X), task.X.shape[1]
    options = {"serial": {"mode": "serial"}, "default": {}}
    for size in (*(size for size in (512, 4096, 32_768) if size < n_columns), n_columns):
        options[f"{size:,}"] = {"hot_features": size}
    fits = {name: task.model(solver="sdca", **each) for name, each in options.items()}
    # Interleaved, as what cores pay to share a line varies by the minute. The first round compiles.
    rounds = [[once(lambda f=f: f.fit(task.X, task.y))[0] for f in fits.values()] for _ in range(4)]
    serial, *timings = map(Timing, np.transpose(rounds[1:]).tolist())
    for (name, model), timing in zip(list(fits.items())[1:], timings, strict=True):
        plan = model.plan_
        row = {
            "data": data,
            "`hot_features`": f"default: {plan.n_hot:,}" if name == "default" else name,
            "threads": plan.n_threads,
            "period": f"{plan.period:,}",
            "time": str(timing),
            "against serial": times(serial / timing),
            "modelled": times(work.speed_up(plan)),
        }
        record("plans", row)


@pytest.mark.parametrize("data", DATA)
def test_modelled(load, record, monkeypatch, data):
    work = workload(load(data)[0])
    for cores in 1, 2, 4, 8, 16, 32, 64:
        monkeypatch.setattr(planner.threads, "available_threads", lambda _, cores=cores: cores)
        plan = planner.plan_for(work, planner.Resources())
        record("modelled.png", {"line": data, "x": cores, "y": work.speed_up(plan)})
