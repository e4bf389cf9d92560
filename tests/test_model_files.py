import json
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import hogwild
from hogwild.engine import order
from tests.support import ROOT, estimator, run_python, small


def assert_equal(first, second):
    assert type(first) is type(second) or isinstance(first, np.generic)
    if hasattr(first, "coef_"):
        np.testing.assert_array_equal(first.coef_, second.coef_)
    if hasattr(first, "__dict__"):
        first, second = (
            {k: v for k, v in vars(each).items() if k[0] != "_"} for each in (first, second)
        )
        assert first.keys() == second.keys()
        for name in first:
            assert_equal(first[name], second[name])
    else:
        np.testing.assert_equal(first, second)


def models():
    X, y = small(n_classes=3)
    frame = pd.DataFrame(X.toarray(), columns=[f"größe {j}" for j in range(X.shape[1])])
    yield estimator("log_loss", class_weight={0: 2.0}).fit(X, y), X
    yield estimator("hinge").fit(frame, np.array(["a", "b\n", "ç"], object)[y]), frame
    yield estimator("huber", penalty="l1", alpha=0.02).fit(X, y), X
    yield estimator("log_loss").partial_fit(X, np.eye(3, dtype=int)[y]), X
    pairs = [(f"u{i % 9}", i % 13) for i in range(len(y))]
    yield hogwild.MatrixCompletion(4, random_state=0).fit(pairs, y), pairs


def test_round_trip(tmp_path):
    for model, X in models():
        hogwild.save_model(model, tmp_path / "model")
        loaded = hogwild.load_model(tmp_path / "model")
        assert_equal(model, loaded)
        np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_wide_model_is_small_on_disk(tmp_path):
    X, y = small()
    X.resize(len(y), 1_000_000)
    model = estimator("hinge").fit(X, y)
    hogwild.save_model(model, tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 10_000
    assert_equal(model, hogwild.load_model(tmp_path / "model"))


@pytest.mark.parametrize(("width", "n_classes"), [(2**22, 100), (2**31 - 1, 2), (2**31 - 1, 300)])
def test_memory_follows_the_columns_in_use(tmp_path, width, n_classes):
    rng, y = np.random.default_rng(0), np.arange(600) % n_classes
    indices = rng.integers(width, size=(n_classes, 10))[y]  # unsorted, and each class's own
    X = sparse.csr_matrix((np.ones(6000), indices.ravel(), np.arange(601) * 10), (600, width))
    unseen = sparse.csr_matrix(([1.0, 1.0], [0, width - 1], [0, 2]), (1, width))
    model = estimator("log_loss", alpha=1e-3, tol=0.01, solver="sdca", n_jobs=1)
    model.fit(*small(n_classes=min(n_classes, 3)))  # compiles
    tracemalloc.start()
    hogwild.save_model(model.fit(X, y), tmp_path / "model")
    loaded = hogwild.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    np.testing.assert_array_equal(loaded.decision_function(unseen).ravel(), model.intercept_)
    assert "intercept_" in dir(loaded) and loaded._repr_html_()  # as a notebook shows it
    refitted = loaded.set_params(warm_start=True).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert refitted.objective_ == pytest.approx(model.objective_, rel=0.01)
    assert refitted.score(X, y) == 1


@pytest.mark.parametrize("n_rows", [1, 60_000])
def test_a_wide_model_predicts_with_its_coef_even_once_that_is_edited(n_rows):
    X, y = small(n_classes=3)
    wide = sparse.csr_matrix((X.data, X.indices * 100_000 + 7, X.indptr), (len(y), 2_000_000))
    model = estimator("hinge").fit(wide[:, :1_500_000], y)
    model._widen(2_000_000)
    rows = wide[np.arange(n_rows) % len(y)]
    margins = model.decision_function(rows)
    np.testing.assert_allclose(margins, rows @ model.coef_.T + model.intercept_)
    model.coef_[:] *= 2
    np.testing.assert_allclose(model.decision_function(rows), 2 * margins - model.intercept_)
    model.coef_ = np.zeros((3, 2_000_000))
    np.testing.assert_array_equal(model.decision_function(rows)[0], model.intercept_)
    model.coef_ = np.zeros((3, 5))
    with pytest.raises(ValueError, match="shapes"):
        model.predict(rows)


def test_a_model_for_serving_leaves_the_stream_out(tmp_path):
    X, y = small(500, 200)
    model = estimator("log_loss").partial_fit(X, y, classes=[-1, 1])
    hogwild.save_model(model, tmp_path / "whole")
    hogwild.save_model(model, tmp_path / "served", resumable=False)
    assert (tmp_path / "served").stat().st_size < (tmp_path / "whole").stat().st_size / 2
    served = hogwild.load_model(tmp_path / "served")
    np.testing.assert_array_equal(served.decision_function(X), model.decision_function(X))
    assert served.partial_fit(X, y).n_samples_seen_ == 1000


def test_a_pipeline_is_saved_if_all_its_steps_can_be(tmp_path):
    X, y = small()
    pipeline = make_pipeline(estimator("hinge")).fit(X, y)
    hogwild.save_model(pipeline, tmp_path / "model")
    with pytest.raises(TypeError, match="cannot hold Normalizer"):
        hogwild.save_model(make_pipeline(Normalizer(), pipeline[0]), tmp_path / "model")
    assert_equal(hogwild.load_model(tmp_path / "model")[0], pipeline[0])


@pytest.fixture
def saved(tmp_path):
    hogwild.save_model(estimator("hinge").fit(*small()), tmp_path / "m.model")
    return tmp_path / "m.model"


def test_damage_is_refused_by_name_or_is_harmless(saved):
    good, model = saved.read_bytes(), hogwild.load_model(saved)
    for cut in range(0, len(good), 97):
        saved.write_bytes(good[:cut])
        with pytest.raises(ValueError, match=r"m\.model is damaged"):
            hogwild.load_model(saved)
    for place in range(0, len(good), 3):
        saved.write_bytes(good[:place] + bytes([good[place] ^ 0x55]) + good[place + 1 :])
        try:
            loaded = hogwild.load_model(saved)
        except ValueError as error:
            assert "m.model is damaged" in str(error)
        else:
            assert_equal(model, loaded)  # the byte was in the archive's own padding or dates


@pytest.mark.parametrize(
    ("change", "message"),
    [({"version": 3}, "format 3.*upgrade"), ({"estimator": "load_model"}, "unknown estimator")],
)
def test_newer_or_foreign_files(saved, change, message):
    with zipfile.ZipFile(saved) as archive:
        header = json.loads(archive.read("model.json"))
    with zipfile.ZipFile(saved, "w") as archive:
        archive.writestr("model.json", json.dumps(header | change))
    with pytest.raises(ValueError, match=rf"m\.model.*{message}"):
        hogwild.load_model(saved)


def test_a_full_disk_or_a_kill_spares_the_old_model(saved):
    good = saved.read_bytes()
    run_python(f"""
        import os, resource, signal, pytest, hogwild
        model = hogwild.load_model({str(saved)!r}).set_params(alpha=5.0)
        if (child := os.fork()) == 0:
            os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            hogwild.save_model(model, {str(saved)!r})
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
        with pytest.raises(OSError, match="m.model"):
            hogwild.save_model(model, {str(saved)!r})
    """)
    assert saved.read_bytes() == good


@pytest.mark.parametrize("shape", [(2**31 - 1,), (1, 2**31 - 1), (2**31 - 1, 3)])
def test_a_wide_model_of_format_1_stays_small(tmp_path, shape):
    """Format 1 listed the non-zeros of a flattened `coef_`, or of its transpose."""
    n_outputs, feature = 3 if shape[-1] == 3 else 1, 2**31 - 5
    name = "regressor" if len(shape) == 1 else "classifier"
    with zipfile.ZipFile(ROOT / f"tests/fixtures/v1/{name}.model") as archive:
        header = json.loads(archive.read("model.json"))
    coef = {"shape": shape, "places": {"array": "places"}, "values": {"array": "values"}}
    header["fitted"] = {
        "n_features_in_": 2**31 - 1,
        "coef_": {"transposed": coef} if n_outputs == 3 else coef,
        "intercept_": {"array": "zeros"},
    }
    arrays = {
        "places": [(feature + 1) * n_outputs - 1],
        "values": [2.5],
        "zeros": [0.0] * n_outputs,
    }
    with zipfile.ZipFile(tmp_path / "model", "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for member, array in arrays.items():
            with archive.open(member, "w") as file:
                np.save(file, array)
    model = hogwild.load_model(tmp_path / "model")
    row = sparse.csr_matrix(([2.0], [feature], [0, 1]), (1, 2**31 - 1))
    margins = getattr(model, "decision_function", model.predict)(row)
    assert margins.ravel().tolist() == [0, 0, 5][-n_outputs:]


def test_version_1_files_still_open(monkeypatch):
    """The fixtures were written by the first release. Never regenerate them."""
    folder = ROOT / "tests/fixtures/v1"
    expected = json.loads((folder / "expected.json").read_text())
    X, y = hogwild.load_svmlight(folder / "rows.svm")
    store = hogwild.open_store(folder / "rows.store")
    np.testing.assert_array_equal(store.y, y)
    for name in "classifier", "stream", "regressor":
        model = hogwild.load_model(folder / f"{name}.model")
        score = getattr(model, "decision_function", model.predict)
        for rows in X, store:
            np.testing.assert_allclose(score(rows), expected[name], atol=1e-9)
        assert model.plan_.n_threads == 1
    stream = hogwild.load_model(folder / "stream.model")
    its_order = order.shuffled(len(y), np.random.default_rng([stream.stream_.seed, 2 * len(y)]))
    monkeypatch.setattr(order, "shuffled", lambda *_: its_order)  # as that release shuffled
    assert stream.partial_fit(X, y).stream_.n_rows == 2 * len(y)
    as_format_1_resumed = [0.7029, 0.8983, -0.1372, 0.3632, -0.6638, 1.5615]  # by its own release
    np.testing.assert_allclose(stream.coef_[0], as_format_1_resumed, atol=1e-4)
    ratings = hogwild.load_model(folder / "completion.model")
    np.testing.assert_allclose(
        ratings.predict([("u1", 2), ("u3", 0)]), expected["completion"], atol=1e-6
    )
    assert ratings.recommend("u1", 2)[0].tolist() == expected["recommended"]


def version_2_rows():
    """Rows whose last column has an offset, and the others spread over 2³¹ columns."""
    X, y = hogwild.load_svmlight(ROOT / "tests/fixtures/v1/rows.svm", dtype="float64")
    wide = sparse.csr_matrix((X.data, X.indices * 2**28, X.indptr), (len(y), 2**31 - 1))
    return sparse.hstack([X, 19_000.0 + np.arange(len(y))[:, None]], "csr"), wide, y


def test_version_2_files_still_open():
    """Once format 2 is released, never regenerate the fixtures."""
    folder, (X, wide, y) = ROOT / "tests/fixtures/v2", version_2_rows()
    expected = json.loads((folder / "expected.json").read_text())
    pairs = [("u1", 2), ("u3", 0)]
    inputs = {"classifier": wide, "regressor": X[:, :-1], "completion": pairs, "stream": X}
    for name, rows in inputs.items():
        model = hogwild.load_model(folder / f"{name}.model")
        scores = getattr(model, "decision_function", model.predict)(rows)
        np.testing.assert_allclose(scores, expected[name], atol=1e-6)
    assert model.partial_fit(X, y).stream_.centring.columns.tolist() == [X.shape[1] - 1]
