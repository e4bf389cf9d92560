"""The comparison's figures and reasons. Nothing here depends on a timing."""

import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import sparse

import hogwild
from hogwild import cli
from hogwild.compare import Run, explain
from tests.support import TRAIN, objective, small

MODES = ["serial", "locked", "atomic", "textbook hogwild", "hogwild with replicas"]


def test_every_mode_takes_the_same_steps():
    X, y = hogwild.load_svmlight(TRAIN)
    comparison = hogwild.compare_modes(X, y, rounds=1, n_jobs=2)
    options = {"solver": "sgd", "mode": "serial", "tol": None, "max_iter": 10, "random_state": 0}
    model = hogwild.HogwildClassifier("log_loss", fit_intercept=False, **options).fit(X, y)
    serial = comparison.runs[0]
    assert [run.mode for run in comparison.runs] == MODES
    assert [run.n_threads for run in comparison.runs] == [1, 2, 2, 2, 2]
    assert serial.objective == pytest.approx(objective(model, X, y), rel=1e-4)
    for run in comparison.runs:
        assert run.objective == pytest.approx(serial.objective, rel=0.05)
        assert run.speed_up == pytest.approx(serial.seconds / run.seconds)
    assert f"Δ̄_C = {comparison.conflicts.average_degree:,.1f}" in " ".join(str(comparison).split())


def test_one_thread_and_real_targets():
    comparison = hogwild.compare_modes(*small(n_classes=0), rounds=1, n_jobs=1)
    assert comparison.loss == "squared_error" and len(comparison.runs) == 1
    assert "no race" in comparison.explanation


@pytest.mark.parametrize(
    ("overlap", "shared_lines", "speed_up", "reached", "reason"),
    [
        (1000, 0.02, 1.9, 1.0, "as the paper predicts"),
        (1000, 0.5, 0.6, 1.0, "because cache lines are shared"),
        (1000, 0.02, 0.9, 1.0, "too short"),
        (1.2, 0.5, 0.4, 1.0, "because of hot features"),
        (1.2, 0.5, 1.5, 1.0, "more than the theory allows"),
        (1.2, 0.5, 1.5, 1.3, "worse objective"),
    ],
)
def test_explanations(overlap, shared_lines, speed_up, reached, reason):
    report = hogwild.analyze_conflicts(sparse.eye(3, format="csr"))
    runs = [Run("serial", 1, 1, 1, 1, 0), Run(MODES[3], 2, 1 / speed_up, speed_up, reached, 0)]
    assert reason in explain(replace(report, overlap=overlap, shared_lines=shared_lines), runs)


def test_busy_cores_are_not_blamed_on_hot_features():
    report = hogwild.analyze_conflicts(np.ones((3, 3)))
    runs = [Run("serial", 1, 1, 1, 1, 0), *(Run(mode, 2, 8, 1 / 8, 1, 0) for mode in MODES[1:])]
    assert "cores are busy" in explain(report, runs)


def test_command(tmp_path):
    plot, arguments = tmp_path / "modes.png", ["compare", str(TRAIN), "-j", "2", "--rounds", "1"]
    result = CliRunner().invoke(cli.hogwild, [*arguments, "--json", "--plot", str(plot)])
    facts = json.loads(result.stdout)
    assert [run["mode"] for run in facts["runs"]] == MODES
    assert np.isclose(facts["conflicts"]["overlap"], 8000 / facts["conflicts"]["average_degree"])
    assert plot.read_bytes().startswith(b"\x89PNG")
    refused = CliRunner().invoke(cli.hogwild, [*arguments, "--plot", str(tmp_path / "no/a.png")])
    assert "folder is missing" in str(refused.exception) and not refused.stdout
