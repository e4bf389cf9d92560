"""The estimators as parts of scikit-learn."""

from unittest.mock import Mock

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import hogwild
from hogwild.kernels import threads
from tests.support import estimator, objective, small


@parametrize_with_checks(
    [
        hogwild.HogwildClassifier(),
        hogwild.HogwildClassifier("log_loss"),
        hogwild.HogwildRegressor(),
        hogwild.HogwildClassifierCV(cv=3),
        hogwild.HogwildRegressorCV(cv=3),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if "weight_equivalence" in check.func.__name__:  # these demand seven digits
        estimator = clone(estimator).set_params(tol=1e-10)
    check(estimator)


def test_the_same_seed_gives_the_same_bits(text):
    first, second, other = (
        estimator("log_loss", mode="serial", random_state=seed).fit(*text) for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.coef_, second.coef_)
    assert (first.coef_ != other.coef_).any()


@pytest.mark.parametrize(("solver", "shape"), [("sdca", (20_000, 20)), ("newton", (500, 300))])
def test_a_plan_of_one_thread_gives_the_bits_of_a_serial_fit(monkeypatch, solver, shape):
    def take_turns(job, n_threads):
        """Real threads may leave all the work to the first one."""
        task, _, first, last, grain = job
        for turn, start in enumerate(range(first, last, grain)):
            own = (
                task,
                np.zeros(threads._CURSOR_SPACING, int),
                start,
                min(start + grain, last),
                grain,
            )
            threads._launch(own, 0, turn % n_threads)

    monkeypatch.setattr(threads, "_start", take_turns)
    X, y = small(*shape)
    model, serial = (
        estimator("log_loss", solver=solver, mode=mode).fit(X, y) for mode in ("hogwild", "serial")
    )
    assert model.plan_.n_threads == 1
    np.testing.assert_array_equal(model.coef_, serial.coef_)


def test_small_inputs_get_one_thread():
    assert estimator("hinge").fit(*small()).plan_.n_threads == 1


def test_checks_are_made_only_when_needed(text):
    quiet = estimator("log_loss", tol=None, max_iter=6).fit(*text)
    assert [check.epoch for check in quiet.history_] == [6]
    model = estimator("log_loss", mode="serial").fit(*text)
    assert len(model.history_) < model.n_iter_


def test_verbose_shows_a_bar_and_checks_every_epoch(capsys):
    model = estimator("log_loss", verbose=1).fit(*small())
    assert "gap=" in capsys.readouterr().err
    assert [check.epoch for check in model.history_] == list(range(1, model.n_iter_ + 1))
    assert (np.diff([check.seconds for check in model.history_]) > 0).all()


def test_callback_sees_the_model_and_can_stop():
    X, y = small()
    seen = []

    def watch(model, check):
        seen.append((objective(model, X, y), model.objective_))
        return check.epoch == 3

    assert estimator("hinge", callback=watch).fit(X, y).n_iter_ == len(seen) == 3
    np.testing.assert_allclose(*zip(*seen, strict=True))


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 4), ("squared_error", 0)]
)
def test_warm_start_saves_epochs(loss, n_classes):
    X, y = small(n_classes=n_classes)
    model = estimator(loss, solver="sdca", warm_start=True, alpha=0.01, tol=1e-8).fit(X, y)
    cold, best = model.n_iter_, model.objective_
    assert model.fit(X, y).n_iter_ <= cold / 3
    assert model.objective_ == pytest.approx(best, rel=1e-7)
    with pytest.raises(ValueError, match="same features"):
        model.fit(X[:, :3], y)


def test_early_stopping_returns_the_best_held_out_epoch():
    X, y = small(300, 200)
    model = estimator("log_loss", alpha=1e-9, early_stopping=True, n_iter_no_change=3).fit(X, y)
    best = min(model.history_, key=lambda check: check.held_out)
    assert model.n_iter_ == best.epoch + 3
    assert model.objective_ == best.objective


def test_an_interrupt_leaves_a_usable_model():
    X, y = small()

    def interrupt(model, check):
        if check.epoch == 4:
            raise KeyboardInterrupt

    model = estimator("hinge", callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert objective(model, X, y) == pytest.approx(min(check.objective for check in model.history_))


def test_an_interrupt_in_the_first_epoch_keeps_the_last_model(monkeypatch):
    X, y = small()
    model = estimator("hinge").fit(X, y)
    before = model.coef_.copy()
    monkeypatch.setattr(
        "hogwild.linear.solvers.sdca.solver.Sdca.epoch", Mock(side_effect=KeyboardInterrupt)
    )
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, -y)
    np.testing.assert_array_equal(model.coef_, before)


def test_label_sets_name_the_way_out():
    with pytest.raises(ValueError, match="MultiLabelBinarizer"):
        estimator("hinge").fit(np.eye(2), [(1.0, 2.0), (2.0,)])
