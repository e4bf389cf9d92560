import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest

import hogwild
from benchmarks.clusters import cluster, spread
from hogwild.dask import DaskHogwildClassifier, DaskHogwildRegressor, shard, shards
from tests.support import REGRESSION, TRAIN, estimator, objective, small

pytestmark = pytest.mark.xdist_group("dask")


@pytest.fixture(scope="module", params=[2, 4])
def client(request):
    with cluster(request.param) as client:
        yield client


def assert_single_machine_optimum(X, y, blocks, loss, weights=None, **options):
    kind = DaskHogwildRegressor if loss in REGRESSION else DaskHogwildClassifier
    model = kind(loss, random_state=0, **options).fit(blocks, da.from_array(y, 1000), weights)
    single = estimator(loss, **options | {"callback": None}).fit(X, y, weights)
    assert model.gap_ <= 1e-3
    assert model.objective_ == pytest.approx(single.objective_, rel=1e-3)
    assert objective(model, X, y) == pytest.approx(model.objective_) or weights is not None
    return model


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("by_label", [False, True])
def test_reaches_the_single_machine_optimum(client, tmp_path, monkeypatch, loss, by_label):
    monkeypatch.setattr(shards, "_FAN_IN", 2)  # so that four workers make a tree
    X, y = hogwild.load_svmlight(TRAIN)
    if by_label:
        X, y = X[np.argsort(y)], np.sort(y)
    blocks = spread(X, 4, tmp_path)
    model = assert_single_machine_optimum(X, y, blocks, loss)
    assert model.n_shards_ == len(client.nthreads())
    assert model.bytes_per_round_ < X.data.nbytes
    assert not any(client.run(lambda: len(shard._shards)).values())
    hogwild.save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(
        model.predict(blocks).compute(), hogwild.load_model(tmp_path / "model").predict(X)
    )


def test_many_classes_weights_and_regression(client, tmp_path):
    X, y = small(2000, n_classes=3)
    X, y = X[np.argsort(y)], np.sort(y)
    blocks, weights = spread(X, 5, tmp_path), np.random.default_rng(0).random(len(y))
    model = assert_single_machine_optimum(
        X, y, blocks, "log_loss", weights, alpha=0.01, class_weight="balanced"
    )
    np.testing.assert_allclose(model.predict_proba(blocks).compute(), model.predict_proba(X))
    assert_single_machine_optimum(
        X, y + 1e6, blocks, "squared_error", penalty="elasticnet", alpha=0.01
    )


def test_weightless_shards_strings_and_empty_blocks(client):
    X, y = small(400)
    blocks = da.from_array(X, ((100, 100, 0, 100, 100), -1), asarray=False)
    names = np.where(y > 0, "yes", "no").astype(object)
    model = DaskHogwildClassifier("log_loss").fit(blocks, names, np.arange(400) < 100)
    alone = estimator("log_loss").fit(X[:100], y[:100])
    assert model.objective_ == pytest.approx(alone.objective_, rel=1e-3)
    np.testing.assert_array_equal(model.predict(blocks).compute(), model.predict(X))


def test_a_block_that_is_not_as_declared(client):
    X, y = small(100)
    blocks = da.from_delayed(dask.delayed(X), (97, X.shape[1]), meta=X[:0])
    with pytest.raises(ValueError, match="declared"):
        DaskHogwildClassifier().fit(blocks, y[:97])


def test_a_worker_is_killed_mid_fit(client, tmp_path):
    X, y = hogwild.load_svmlight(TRAIN)
    victims = [next(iter(client.run(os.getpid).values()))]

    def kill(model, check):
        if check.epoch == 2:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_single_machine_optimum(X, y, spread(X, 4, tmp_path), "log_loss", callback=kill)
    assert not victims
