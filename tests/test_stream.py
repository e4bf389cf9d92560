import pickle
import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import hogwild
from hogwild.linear.stream import Lesson
from tests.support import estimator, objective, small


def feed(model, X, y, size=100, **options):
    if hasattr(model, "class_weight") and y.ndim == 1:
        options["classes"] = np.unique(y)
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size], **options)
    return model


@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("hinge", 2), ("log_loss", 4), ("squared_error", 0)]
)
def test_one_pass_comes_near_the_optimum_whatever_the_scale(loss, n_classes):
    X, y = small(20_000, n_classes=n_classes)
    X = X @ sparse.diags(np.geomspace(0.1, 1e4, X.shape[1]))
    y = y if n_classes else 1e3 * y + 1e6
    best = estimator(loss).fit(X, y).objective_
    assert objective(feed(estimator(loss), X, y, 1000), X, y) < 1.05 * best


def readings(n_rows, n_classes, among_sparse):
    """Three useful, standard columns, and a function that makes rows of them."""
    others, _ = small(n_rows, 60, seed=1)
    rng = np.random.default_rng(0)
    useful, weights = rng.normal(size=(n_rows, 3)), rng.normal(size=(60, 4)) / 4
    scores = (
        useful @ [[2, -2, 1, 0], [1, 1, -2, 0], [1, 0, 1, -2]] + among_sparse * others @ weights
    )
    scores += rng.normal(0, 0.3, scores.shape)
    y = {0: scores[:, 0], 2: scores[:, 0] > 0, 4: scores.argmax(axis=1)}[n_classes]
    return useful, y, lambda dense: sparse.hstack([others, dense], "csr") if among_sparse else dense


def with_offsets(useful):
    """A timestamp in nanoseconds, a reading of 42 ± 2, and a day number."""
    return useful * [1e15, 2, 100] + [1.7e18, 42, 19_000]


def with_wild_values(useful):
    useful = useful.copy()
    useful[0, 0], useful[[150, 151, 400], 1] = 1e12, -9999
    return useful


@pytest.mark.parametrize("among_sparse", [False, True])
@pytest.mark.parametrize(
    ("loss", "n_classes", "size", "start"),
    [
        ("log_loss", 2, 1, "afresh"),
        ("log_loss", 4, 200, "afresh"),
        ("squared_hinge", 2, 200, "afresh"),
        ("squared_error", 0, 5, "afresh"),
        ("squared_error", 0, 200, "fitted"),
        ("squared_error", 0, 4000, "on 64 workers"),
    ],
)
def test_offsets_and_wild_values_do_no_harm(loss, n_classes, size, start, among_sparse):
    n_rows = min(4000, 600 * size)
    useful, y, rows_of = readings(n_rows + 2000, n_classes, among_sparse)

    def score(dense):
        X, model = rows_of(dense), estimator(loss)
        if start == "fitted":  # on too few rows to be good
            model.set_params(tol=None, max_iter=5).fit(X[500:600], y[500:600])
        model._n_workers = 64 if start == "on 64 workers" else None
        return feed(model, X[:n_rows], y[:n_rows], size).score(X[n_rows:], y[n_rows:])

    clean = score(useful)
    assert clean > 0.8
    assert score(with_offsets(useful)) > clean - 0.03
    assert score(with_wild_values(useful)) > clean - 0.03


@pytest.mark.parametrize("size", [5, 500])
@pytest.mark.parametrize("tail", ["often missing", "seldom missing", "sentinel"])
def test_wild_values_that_recur_are_part_of_the_data(tail, size):
    useful, y, _ = readings(6000, 0, False)
    X = useful * 2 + 42
    X[5 :: 7 if tail == "often missing" else 200, 0] = -9999 if tail == "sentinel" else 0
    X = sparse.csr_matrix(X)
    best = estimator("squared_error").fit(X, y).objective_
    assert objective(feed(estimator("squared_error"), X, y, size), X, y) < 1.15 * best


def test_a_strong_penalty_on_small_values_is_safe_on_64_workers():
    useful, y, _ = readings(10_000, 2, False)
    X, model = useful * [1, 1, 1e-3], estimator("log_loss")
    model._n_workers = 64
    best = estimator("log_loss").fit(X, y).objective_
    assert objective(feed(model, X, y, len(y)), X, y) < 1.05 * best


@pytest.mark.parametrize("fault", ["huge X", "huge y", "parameter", "interrupt"])
@pytest.mark.parametrize("size", [2, 200])
def test_a_failed_batch_leaves_no_trace(monkeypatch, fault, size):
    X, y = small(600, n_classes=0)
    model, untouched = (feed(estimator("squared_error"), X[:300], y[:300]) for _ in range(2))
    with monkeypatch.context() as patch, pytest.raises((ValueError, KeyboardInterrupt)):
        if fault == "parameter":
            patch.setattr(model, "alpha", -1.0)
        if fault == "interrupt":  # after the pass has changed the weights
            patch.setattr("hogwild.linear.stream.Lesson", Mock(side_effect=KeyboardInterrupt))
        scales = {"huge X": (1e200, 1), "huge y": (1, 1e200)}.get(fault, (1, 1))
        model.partial_fit(X[:size] * scales[0], y[:size] * scales[1])
    assert model.n_samples_seen_ == 300
    np.testing.assert_array_equal(feed(model, X, y).predict(X), feed(untouched, X, y).predict(X))


def test_an_interrupt_while_a_batch_is_written_takes_it_whole(monkeypatch):
    X, y = small(n_classes=0)
    model, untouched = (feed(estimator("squared_error"), X, y) for _ in range(2))

    def interrupt(lesson):
        monkeypatch.undo()
        lesson.stream.table[:3] = lesson.table[:3]
        raise KeyboardInterrupt

    monkeypatch.setattr(Lesson, "commit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, y)
    untouched.partial_fit(X, y)
    np.testing.assert_array_equal(feed(model, X, y).predict(X), feed(untouched, X, y).predict(X))


@pytest.mark.parametrize("pickled", [False, True])
def test_weights_that_are_set_between_batches_are_used(pickled):
    X, y = small(500, n_classes=0)
    model = feed(estimator("squared_error"), X, y)
    model = pickle.loads(pickle.dumps(model)) if pickled else model
    model.coef_[:] = 100.0
    model.intercept_ = np.array([-500.0])
    assert model.partial_fit(X[:1], y[:1]).coef_.min() > 90
    assert model.intercept_[0] < -490
    model.coef_ = np.full(X.shape[1], -100.0)
    assert model.partial_fit(X[:1], y[:1]).coef_.max() < -90
    model.coef_ = np.zeros(3)
    with pytest.raises(ValueError, match="shapes"):
        model.partial_fit(X, y)


def test_c_penalises_the_sum_over_all_batches():
    X, y = small(5000)
    best = estimator("log_loss", alpha=1 / (0.002 * len(y))).fit(X, y)
    streamed = feed(estimator("log_loss", C=0.002), X, y).set_params(alpha=best.alpha)
    assert objective(streamed, X, y) < 1.02 * best.objective_


def test_l1_gives_exact_zeros():
    X, y = small(5000, 40, n_classes=0)
    assert (feed(estimator("squared_error", penalty="l1", alpha=0.5), X, y).coef_ == 0).any()


def test_many_labels():
    X, y = small(5000, n_classes=3)
    indicator = np.eye(3, dtype=int)[y]
    best = estimator("log_loss").fit(X, indicator).objective_
    assert objective(feed(estimator("log_loss"), X, indicator), X, indicator) < 1.05 * best


@pytest.mark.parametrize("size", [5000, 40_000])
def test_threads_do_as_well_as_one(text, size):
    X, y = text
    serial, racing = (
        feed(estimator("log_loss", **options), X, y, size)
        for options in ({"mode": "serial"}, {"n_jobs": 2})
    )
    assert racing.plan_.n_threads == 2
    assert objective(racing, X, y) < 1.03 * objective(serial, X, y)


@pytest.mark.parametrize("data", ["text", "click"])
def test_64_simulated_workers_come_near_one(request, data):
    X, y = request.getfixturevalue(data)
    serial, crowd = estimator("log_loss", mode="serial"), estimator("log_loss")
    crowd._n_workers = 64
    losses = [
        log_loss(y[30_000:], feed(model, X[:30_000], y[:30_000], 30_000).predict_proba(X[30_000:]))
        for model in (serial, crowd)
    ]
    assert crowd.plan_.n_threads == 64
    assert losses[1] < 1.05 * losses[0]


@pytest.mark.parametrize("n_classes", [2, 3])
def test_resume_is_exact(tmp_path, n_classes):
    X, y = small(600, n_classes=n_classes)
    X = sparse.hstack([X, np.arange(19_000, 19_600)[:, None]], "csr")
    whole, half = feed(estimator("log_loss"), X, y), feed(estimator("log_loss"), X[:300], y[:300])
    hogwild.save_model(half, tmp_path / "model")
    for resumed in pickle.loads(pickle.dumps(half)), hogwild.load_model(tmp_path / "model"):
        np.testing.assert_array_equal(feed(resumed, X[300:], y[300:]).coef_, whole.coef_)


def test_a_stream_does_not_wreck_a_fitted_model():
    X, y = small(5000)
    model = estimator("log_loss").fit(X, y)
    best = model.objective_
    assert best < objective(model.partial_fit(X[:20], y[:20]), X, y) * 1.001 < 1.01 * best


def test_odd_batches():
    X, y = small()
    model = feed(estimator("log_loss"), X, y)
    before = model.coef_.copy()
    np.testing.assert_array_equal(
        model.partial_fit(X, y, sample_weight=np.zeros(len(y))).coef_, before
    )
    with pytest.raises(ValueError, match="not in classes"):
        model.partial_fit(X, y + 5)
    np.testing.assert_array_equal(model.coef_, before)
    positives = model.decision_function(X[y > 0]).mean()
    assert model.partial_fit(X[y > 0], y[y > 0]).decision_function(X[y > 0]).mean() > positives


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_call_allocates_nothing_that_grows_with_the_features(n_classes):
    X, y = small(n_classes=n_classes)
    X.resize(len(y), 1_000_000)
    model = feed(estimator("log_loss"), X, y)
    model.predict(X)
    tracemalloc.start()
    feed(model, X, y).predict(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 500_000


def test_a_stream_keeps_the_intercept_of_an_interrupted_fit():
    X = np.random.default_rng(0).uniform(1990, 2020, (500, 1))
    y = 2 * (X[:, 0] - 2000)
    model = estimator("squared_error").fit(X, y)
    model.objective_ = np.nan
    assert model.partial_fit(X[:20], y[:20]).intercept_[0] == pytest.approx(-4000, rel=0.01)
