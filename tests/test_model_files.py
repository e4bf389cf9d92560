import json
import zipfile

import numpy as np
import pandas as pd
import pytest

import hogwild
from tests.support import ROOT, estimator, run_python, small


def assert_equal(first, second):
    assert type(first) is type(second) or isinstance(first, np.generic)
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
    [({"version": 2}, "format 2.*upgrade"), ({"estimator": "load_model"}, "unknown estimator")],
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


def test_version_1_files_still_open():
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
    assert stream.partial_fit(X, y).stream_.n_rows == 2 * len(y)
    ratings = hogwild.load_model(folder / "completion.model")
    np.testing.assert_allclose(
        ratings.predict([("u1", 2), ("u3", 0)]), expected["completion"], atol=1e-6
    )
    assert ratings.recommend("u1", 2)[0].tolist() == expected["recommended"]
