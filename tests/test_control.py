"""SDCA's controller, by table."""

import pytest

from hogwild.linear.solvers.sdca.control import Control, Measured, steer

TOL = 1e-3
USUAL = Measured(objective=0.5, in_rows=0.01, in_columns=0.01, travel=0.8, gap=0.04)
CRAWLING, STUCK = {"travel": 2, "in_columns": 0.1}, {"travel": 0.1, "in_rows": 0.1}


def after(epochs, tol=TOL):
    control = Control(objective=0.6, epoch=2)
    for changes in epochs:
        control = steer(control, USUAL._replace(**changes), tol)
    return control


@pytest.mark.parametrize(
    ("epochs", "setting", "expected"),
    [
        ([{}] * 10, "boost", 1),
        ([CRAWLING], "boost", 1),
        ([CRAWLING] * 2, "boost", 1 / 2),
        ([CRAWLING] * 4, "boost", 1 / 4),
        ([CRAWLING, {}] * 4, "boost", 1),
        ([CRAWLING] * 99, "boost", 1e-4),
        ([{"travel": 2}] * 4, "boost", 1),
        ([{"in_columns": 0.1}] * 4, "boost", 1),
        ([STUCK] * 2, "boost", 2),
        ([{"travel": 0.1}] * 2, "boost", 1),
        ([CRAWLING] * 2 + [{"travel": 0.1}] * 6, "boost", 1),
        ([{"objective": 0.3}], "objective", 0.6),
        ([{"objective": 0.1}], "objective", 0.1),
        ([{"objective": -0.1}], "objective", 0.6),
        ([{}] * 5, "momentum", 0),
        ([{"travel": 2}] * 4, "momentum", 1 / 2),
        ([{"travel": 2}] * 4 + [{"travel": 2, "objective": 0.51}], "momentum", 0),
        ([{}] * 29, "rounds", 1),
        ([{}] * 30, "rounds", 2),
        ([{}] * 999, "rounds", 16),
        ([{}] * 16 + [{"gap": 0.01}] * 16, "stalled", False),
        ([{}] * 16 + [{"gap": 0.05}] * 16, "stalled", True),
    ],
)
def test_settings(epochs, setting, expected):
    assert getattr(after(epochs), setting) == pytest.approx(expected)


def test_with_no_tol_an_epoch_is_one_pass():
    assert after([{}] * 99, tol=None).rounds == 1
