"""Time to the same objective, against every peer."""

import numpy as np
import pytest

from benchmarks import corpora, generators, peers
from benchmarks.race import attempt, race
from benchmarks.task import Task
from benchmarks.timing import measure

# The loss is the one that most peers can fit with both penalties.
GRID = {
    f"{p.upper()}, C = {C}": {"penalty": p, "C": C} for p in ("l2", "l1") for C in (0.01, 1, 100)
}
HINGE = {"hinge": {"loss": "hinge"}}
SQUARED = {"squared, no intercept": {"loss": "squared_error", "intercept": False}}
SOFTMAX = {"softmax": {"loss": "log_loss"}}
PLAIN = "log_loss", GRID
TWO = "log_loss", GRID | HINGE | SQUARED
MANY = "squared_hinge", GRID | SOFTMAX
QUANTITY = "squared_error", GRID
AT_ONE = {name: GRID[name] for name in ("L2, C = 1", "L1, C = 1")}
GROUPS = {
    # Never fit these while you work on a solver. Once you have, move them to the groups below.
    "large set-aside": dict.fromkeys(["IMDB's letters", "departures", "news20 in two"], PLAIN),
    "small set-aside": dict.fromkeys(["CLINC150 in two", "FilmTrust", "digits"], PLAIN)
    | {"Cora": ("squared_hinge", GRID)},
    "large real": dict.fromkeys(["IMDB", "flights", "RCV1"], TWO)
    | dict.fromkeys(["IMDB's test half", "WordNet in two", "Jester"], PLAIN)
    # Under the weakest L1 its classes are separable, and one of our fits takes over a minute.
    | {"CLINC150": (MANY[0], {name: MANY[1][name] for name in MANY[1] if name != "L1, C = 100"})}
    | {"WordNet": ("squared_hinge", AT_ONE | SOFTMAX)}
    # Its raw counts want a strong penalty. With a weaker one every solver takes many seconds.
    | {"news20": ("squared_hinge", {name: GRID[name] for name in GRID if "0.01" in name})},
    "small real": dict.fromkeys(["sample", *corpora.TWO_CLASSES, "yeast"], TWO)
    | dict.fromkeys(["Last.fm", "WDBC"], PLAIN)
    | {"dna": MANY, "Pubmed": ("squared_hinge", GRID)}
    | dict.fromkeys(["housing", "abalone", "diabetes"], QUANTITY),
    "generated": {
        "text-like": ("log_loss", AT_ONE | HINGE | SQUARED),
        "count-like": ("log_loss", AT_ONE),
        "click-like": ("log_loss", AT_ONE),
        "unit clicks": ("log_loss", {"L2, C = 1": {}} | HINGE | SQUARED),
    },
    "your": {"your file": TWO},
}
CELLS = [
    pytest.param(group, data, name, {"loss": loss} | options, id=f"{group}-{data}-{name}")
    for group, sets in GROUPS.items()
    for data, (loss, problems) in sets.items()
    for name, options in problems.items()
]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("group", "data", "problem", "options"), CELLS)
def test_race(load, record, group, data, problem, options):
    task = Task(*load(data), **options)
    result = race(task, peers.solvers(task))
    cell = {"data": data, "problem": problem} | result.columns
    facts = {"group": group, "shape": task.shape, "penalty": task.penalty}
    record("races", cell | facts | {"value": result.ratio, "timed out": result.timed_out})


def test_l1_on_a_million_clicks(record, size):
    task = Task(*generators.click_like(size(1_000_000), 2**20), "log_loss", penalty="l1")
    rivals = [solver for solver in peers.solvers(task) if solver.name.startswith("LIBLINEAR")]
    if not rivals:
        pytest.skip("needs LIBLINEAR")
    record("clicks", {"shape": task.shape} | race(task, rivals).columns)


def test_curves(load, record, request):
    data = "IMDB" if request.config.getoption("--full") and corpora.is_present() else "text-like"
    task = Task(*load(data), "log_loss", intercept=False)

    def plot(name, elapsed, error):
        point = {"panel": data, "line": name, "x": elapsed, "y": max(error, 1e-4)}
        record("objective.png", point)
        return error <= 1e-4

    for epochs in range(1, 20):
        ours, model = measure(lambda n=epochs: task.fit(tol=None, max_iter=n), warm=epochs == 1)
        if plot("hogwild", ours.median, task.error(model.coef_, 0)):
            break
    for solver in peers.solvers(task):
        solver.setup()
        for rung in np.arange(1, len(solver.ladder), 3):
            run = attempt(task, solver, 1.0, rung)
            if plot(solver.name, run.seconds, run.error) or run.seconds > 4 * ours.median:
                break
