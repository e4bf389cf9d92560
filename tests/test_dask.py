import os
import signal
import threading
import time

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, Event, wait
from scipy import sparse

import hogwild
from benchmarks.clusters import cluster, spread
from hogwild.dask import DaskHogwildClassifier, DaskHogwildRegressor, tree
from hogwild.kernels.threads import available_threads
from tests.support import REGRESSION, TRAIN, estimator, objective, small

pytestmark = pytest.mark.xdist_group("dask")
N_WORKERS = 3


@pytest.fixture(scope="module")
def processes():
    # Or a slow machine would give up on a worker that is being restarted.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "10m"})
    with patient, cluster(N_WORKERS) as client:
        yield client


@pytest.fixture
def client(processes):
    """Workers of one thread each, which are restarted when they die."""
    processes.wait_for_workers(N_WORKERS, 120)
    with processes.as_current():
        yield processes


@pytest.fixture
def every_worker(monkeypatch):
    """On a slow machine, an idle worker could pass for a busy one."""
    monkeypatch.setattr("hogwild.dask.cluster._GRACE", 120)


def threads(n_workers, threads_per_worker=1):
    """Workers in this process, which start at once."""
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    return Client(
        n_workers=n_workers,
        threads_per_worker=threads_per_worker,
        processes=False,
        protocol="tcp",
        **options,
    )


def pids(client):
    return list(client.run(os.getpid).values())


def kill(*victims):
    for pid in victims:
        os.kill(pid, signal.SIGKILL)


def at_epoch(epoch, action):
    def callback(model, check):
        if check.epoch == epoch:
            action()

    return callback


def n_actors(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def assert_single_machine_optimum(X, y, blocks, loss, weights=None, **options):
    kind = DaskHogwildRegressor if loss in REGRESSION else DaskHogwildClassifier
    model = kind(loss, random_state=0, **options).fit(blocks, da.from_array(y, 1000), weights)
    single = estimator(loss, **options | {"callback": None}).fit(X, y, weights)
    assert model.gap_ <= 1e-3
    assert model.objective_ == pytest.approx(single.objective_, rel=1e-3)
    if options.get("class_weight") == "balanced":
        weights = weights * weights.sum() / np.bincount(y, weights)[y]
    assert objective(model, X, y, weights) == pytest.approx(model.objective_)
    return model


@pytest.mark.parametrize("loss", ["log_loss", "hinge"])
@pytest.mark.parametrize("by_label", [False, True])
def test_reaches_the_single_machine_optimum(client, every_worker, tmp_path, loss, by_label):
    X, y = hogwild.load_svmlight(TRAIN)
    if by_label:
        X, y = X[np.argsort(y)], np.sort(y)
    blocks = spread(X, 4, tmp_path)
    model = assert_single_machine_optimum(X, y, blocks, loss)
    assert model.n_shards_ == N_WORKERS
    assert model.bytes_per_round_ < X.data.nbytes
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


def test_c_counts_the_weight_of_all_shards(client, tmp_path):
    X, y = small(600)
    weights, classes = np.random.default_rng(0).random(len(y)), {-1: 1, 1: 5}
    alpha = 1 / (0.01 * (weights * np.where(y > 0, 5, 1)).sum())
    model = DaskHogwildClassifier("log_loss", C=0.01, class_weight=classes)
    single = estimator("log_loss", alpha=alpha, class_weight=classes).fit(X, y, weights)
    model.fit(spread(X, 3, tmp_path), y, weights)
    assert model.objective_ == pytest.approx(single.objective_, rel=1e-3)


def test_a_constant_target_stops_at_once(client, tmp_path):
    X, _ = small(700)
    model = DaskHogwildRegressor(penalty="elasticnet").fit(spread(X, 3, tmp_path), [0.1] * 700)
    assert (model.n_iter_, model.intercept_, model.coef_.any()) == (1, 0.1, False)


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


def test_blocks_of_unknown_size_and_one_that_is_empty(client):
    X, y = small(400)
    kept = np.arange(400) // 100 != 1
    mask = da.from_array(kept, 100)
    blocks = da.from_array(X, (100, -1), asarray=False)[mask]
    assert np.isnan(blocks.shape[0])
    assert_single_machine_optimum(X[kept], y[kept], blocks, "log_loss")
    model = DaskHogwildClassifier("log_loss").fit(blocks, da.from_array(y, 100)[mask])
    assert objective(model, X[kept], y[kept]) == pytest.approx(model.objective_)
    np.testing.assert_array_equal(model.predict(blocks).compute(), model.predict(X[kept]))


def test_a_block_that_fails_to_load(client, tmp_path):
    X, y = small(100)
    blocks = da.from_delayed(dask.delayed(sparse.load_npz)(tmp_path / "no"), X.shape, meta=X[:0])
    with pytest.raises(FileNotFoundError):
        DaskHogwildClassifier().fit(blocks, y)


def test_a_deep_tree_is_freed_even_after_an_error(every_worker, tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "_BRANCHES", 2)
    X, y = small(1000)
    with threads(5) as client:
        blocks = spread(X, 5, tmp_path)
        assert assert_single_machine_optimum(X, y, blocks, "log_loss").n_shards_ == 5
        held = []
        fail = at_epoch(1, lambda: held.append(n_actors(client)) or 1 / 0)
        with pytest.raises(ZeroDivisionError) as _traceback:
            DaskHogwildClassifier("log_loss", callback=fail).fit(blocks, y)
        deadline = time.monotonic() + 60
        while n_actors(client) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert (held, n_actors(client)) == ([5], 0)


@pytest.mark.skipif(available_threads(-1) < 2, reason="needs two cores")
def test_a_shard_uses_the_threads_of_its_worker(text, tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.kernels.host.thread_limit", lambda: 1)  # as under a nanny
    X, y = text
    with threads(1, threads_per_worker=2):
        model = DaskHogwildClassifier("log_loss").fit(spread(X, 1, tmp_path), y)
    assert model.plan_.n_threads == 2
    assert model.gap_ <= 1e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_slow_fit_takes_the_epochs_of_one_machine():
    """How many a seed needs varies, so both get 70, by when an epoch has three rounds."""
    X, y = hogwild.load_svmlight(TRAIN)
    options = {"alpha": 1e-7, "solver": "sdca", "n_jobs": 1, "random_state": 0}
    options |= {"tol": 1e-9, "max_iter": 70}
    single = estimator("hinge", **options).fit(X, y)
    with threads(1):
        model = DaskHogwildClassifier("hinge", **options).fit(
            da.from_array(X, -1, asarray=False), y
        )
    assert single.n_passes_ > 2 * single.n_iter_
    assert model.n_passes_ == pytest.approx(single.n_passes_, rel=0.1)
    assert model.objective_ == pytest.approx(single.objective_, rel=0.02)


@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_neighbour_keeps_workers_busy_until_the_fit_ends(client, tmp_path, from_the_start):
    X, y = hogwild.load_svmlight(TRAIN)
    blocks, done, jobs = spread(X, 6, tmp_path), Event(), []
    wait(blocks)

    def hog(started):
        started.set()
        return done.wait(120)

    def occupy(workers):
        for worker in workers:
            started = Event()
            jobs.append(client.submit(hog, started, workers=[worker], pure=False))
            assert started.wait(120)

    workers = list(client.nthreads())
    if from_the_start:
        occupy(workers[:1])
    callback = None if from_the_start else at_epoch(1, lambda: occupy(workers))
    try:
        assert_single_machine_optimum(X, y, blocks, "log_loss", callback=callback)
    finally:
        done.set()
    assert jobs and all(client.gather(jobs))


def test_a_fit_inside_a_task_on_every_thread(client):
    X, y = small(600)

    def fit(seed):
        blocks = da.from_array(X, (100, -1), asarray=False)
        return DaskHogwildClassifier("log_loss", random_state=seed).fit(blocks, y)

    fits = [client.submit(fit, seed, workers=[w]) for seed, w in enumerate(client.nthreads())]
    best = estimator("log_loss").fit(X, y).objective_
    for future in fits:
        assert objective(future.result(240), X, y) == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_a_worker_is_killed_at_a_random_moment_with_a_large_model(client, tmp_path, seed):
    X, y = hogwild.load_svmlight(TRAIN)
    X.resize(X.shape[0], 200_000)
    blocks, rng = spread(X, 6, tmp_path), np.random.default_rng(seed)
    start = time.monotonic()
    DaskHogwildClassifier("log_loss").fit(blocks, y)
    moment = (seed + rng.random()) / 3 * (time.monotonic() - start)  # one in each third
    killer = threading.Timer(moment, kill, [pids(client)[seed]])
    killer.start()
    # A fit that is quicker this time must not end before the kill.
    callback = at_epoch(3, killer.join)
    assert_single_machine_optimum(X, y, blocks, "log_loss", callback=callback)
    assert killer.finished.is_set()


def test_every_worker_dies_and_is_restarted(client, tmp_path):
    X, y = hogwild.load_svmlight(TRAIN)
    victims = pids(client)
    callback = at_epoch(2, lambda: kill(*victims))
    assert_single_machine_optimum(X, y, spread(X, 4, tmp_path), "hinge", callback=callback)
    assert not set(victims) & set(pids(client))


def close(client, *workers):
    for worker in workers:
        client.sync(worker.close)


def test_no_worker_comes_back(tmp_path):
    X, y = small(400)
    with threads(2) as client, dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"}):
        callback = at_epoch(1, lambda: close(client, *client.cluster.workers.values()))
        with pytest.raises(RuntimeError, match="no worker for 1 s"):
            DaskHogwildClassifier(callback=callback).fit(spread(X, 2, tmp_path), y)


def test_scattered_data_are_lost():
    X, y = small(400)
    with threads(2) as client:
        holder = client.cluster.workers[0]
        [block] = client.scatter([X], workers=[holder.address])
        blocks = da.from_delayed(block, X.shape, meta=X[:0])
        with pytest.raises(RuntimeError, match="cannot recompute"):
            DaskHogwildClassifier(callback=at_epoch(1, lambda: close(client, holder))).fit(
                blocks, y
            )
