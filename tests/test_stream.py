import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import log_loss

import hogwild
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
