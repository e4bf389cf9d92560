"""Time to the same objective, against every peer."""

import pytest

from benchmarks import peers
from benchmarks.race import Race, summary
from benchmarks.task import Task
from benchmarks.timing import measure


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_error"])
@pytest.mark.parametrize("data", ["text-like", "click-like", "IMDB", "RCV1", "your file"])
def test_two_classes(load, ours, record, data, loss, intercept):
    task = Task(*load(data), loss, intercept)
    race, cell = (
        Race(task, peers.solvers(task)),
        {"data": data, "loss": loss, "intercept": "yes" if intercept else "no"},
    )
    timing, model = ours(task.fit)
    assert task.error(model.coef_, model.intercept_) <= 1e-3
    finishes = race.to(1e-3, timing.median)
    columns, ratio = summary(finishes, timing)
    record("race", cell | columns)
    record("ratios", {"ratio": ratio})
    others = sorted(finishes[1:], key=lambda finish: finish.name)
    record(
        "field",
        cell | {"the other solvers": "; ".join(f"{finish.name}: {finish}" for finish in others)},
    )
    if not intercept:
        return
    timing, model = measure(lambda: task.fit(tol=1e-4))
    assert task.error(model.coef_, model.intercept_) <= 1e-4
    record(
        "fine",
        {"data": data, "loss": loss} | summary(race.to(1e-4, timing.median, rounds=1), timing)[0],
    )
    if (data, loss) == ("text-like", "log_loss"):
        runs = [measure(lambda n=n: task.fit(tol=None, max_iter=n), 1) for n in range(1, 6)]
        curve = [(run.median, task.error(fit.coef_, fit.intercept_)) for run, fit in runs]
        for name, points in {"hogwild": curve, **race.curves()}.items():
            for elapsed, error in points:
                record("objective.png", {"line": name, "x": elapsed, "y": max(error, 1e-5)})


@pytest.mark.parametrize(
    ("data", "loss", "penalty"),
    [
        *[
            (data, loss, "l2")
            for data in ("WordNet", "news20", "CLINC150")
            for loss in ("squared_hinge", "log_loss")
        ],
        ("IMDB", "log_loss", "l1"),
    ],
)
def test_many_classes_and_l1(load, ours, record, data, loss, penalty):
    task = Task(*load(data), loss, penalty=penalty)
    timing, model = ours(task.fit)
    assert task.error(model.coef_, model.intercept_) <= 1e-3
    finishes = Race(task, peers.solvers(task)).to(1e-3, timing.median, rounds=2)
    record("many", {"data": data, "loss": loss, "penalty": penalty} | summary(finishes, timing)[0])
