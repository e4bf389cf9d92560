import io
import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import hogwild
from hogwild.data.atomic import replacing
from tests.support import TRAIN, estimator, objective, run_python


@pytest.fixture
def store(tmp_path):
    return hogwild.convert(TRAIN, tmp_path / "store")


@pytest.mark.parametrize(
    "options", [{}, {"mode": "locked", "n_jobs": 2}, {"hot_features": 50, "n_jobs": 2}]
)
def test_a_store_trains_as_its_text_does(store, options):
    X, y = hogwild.load_svmlight(TRAIN)
    model = estimator("hinge", **options).fit(store, store.y)
    assert objective(model, X, y) <= 1.001 * estimator("hinge").fit(X, y).objective_
    np.testing.assert_allclose(
        model.decision_function(store), model.decision_function(X), atol=1e-12
    )


def test_columns_are_numbered_hot_first(store):
    counts = np.bincount(store.matrix.indices)
    assert (np.diff(counts) <= 0).all()
    X, _ = hogwild.load_svmlight(TRAIN)
    np.testing.assert_array_equal(np.bincount(X.indices)[store.features], counts)
    assert (
        hogwild.analyze_conflicts(store).average_degree
        == hogwild.analyze_conflicts(X).average_degree
    )


def test_a_model_narrower_than_the_store(store, tmp_path):
    X, y = hogwild.load_svmlight(TRAIN, n_features=100)
    model = estimator("hinge").fit(X, y)
    narrowed = hogwild.open_store(tmp_path / "store", n_features=100)
    np.testing.assert_allclose(
        model.decision_function(narrowed), model.decision_function(X), atol=1e-12
    )


def test_many_labels_and_empty_rows(tmp_path):
    store = hogwild.convert(
        io.BytesIO(b"1,2\n3 9:1 4:2\n 4:1\n5\n"), tmp_path / "store", multilabel=True
    )
    assert (store.y, store.shape, store.features.tolist()) == (
        [(1, 2), (3,), (), (5,)],
        (4, 10),
        [4, 9],
    )
    assert store.matrix.values.tolist() == [2, 1, 1]


def test_a_failed_conversion_leaves_nothing_and_overwrites_nothing(tmp_path):
    with pytest.raises(ValueError, match="line 2"):
        hogwild.convert(io.BytesIO(b"1 1:1\nbad\n"), tmp_path / "store")
    assert not list(tmp_path.iterdir())
    with pytest.raises(FileExistsError):
        hogwild.convert(TRAIN, tmp_path)


def test_damage(store, tmp_path):
    folder = tmp_path / "store"
    header = json.loads((folder / "store.json").read_text())
    del header["checksums"]  # as release 0.1.0 wrote it
    (folder / "store.json").write_text(json.dumps(header))
    np.memmap(folder / "indices", np.int32, "r+")[5] = 10**9
    with pytest.raises(ValueError, match="outside"):
        estimator("hinge").fit(hogwild.open_store(folder), store.y)
    (folder / "values").write_bytes(b"")
    with pytest.raises(ValueError, match="store is a damaged store: values"):
        hogwild.open_store(folder)
    (folder / "store.json").write_text(json.dumps({"version": 3}))
    with pytest.raises(ValueError, match="upgrade"):
        hogwild.open_store(folder)


def test_any_flipped_bit_is_refused_by_name(tmp_path):
    folder = tmp_path / "rows.store"
    hogwild.convert(io.BytesIO(b"1,2 3:1\n3 9:1 4:2\n"), folder, multilabel=True)
    for file in folder.iterdir():
        whole = file.read_bytes()
        for at in range(len(whole)):
            file.write_bytes(whole[:at] + bytes([whole[at] ^ (1 << at % 8)]) + whole[at + 1 :])
            with pytest.raises(ValueError, match=r"rows\.store is a"):
                hogwild.open_store(folder)
        file.write_bytes(whole)
    assert len(hogwild.open_store(folder)) == 2


def test_hashed_indices_cost_no_more_than_the_columns_in_use(tmp_path, monkeypatch):
    monkeypatch.setattr("hogwild.data.store._ENTRIES_PER_CHUNK", 300)
    rng = np.random.default_rng(0)
    rows = rng.choice(rng.integers(2**31 - 1, size=900), (500, 10))
    text = "".join(f"1 {':1 '.join(map(str, row))}:1\n" for row in rows).encode()
    X, _ = hogwild.load_svmlight(io.BytesIO(text))
    tracemalloc.start()
    store = hogwild.convert(io.BytesIO(text), tmp_path / "store")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 and store.shape == X.shape
    assert (np.diff(np.bincount(store.matrix.indices)) <= 0).all()
    for start, stop in zip(X.indptr, X.indptr[1:], strict=False):
        found = store.features[store.matrix.indices[start:stop]]
        assert sorted(found) == X.indices[start:stop].tolist()


def test_the_next_write_clears_a_killed_draft_and_spares_a_live_one(tmp_path):
    code = (
        "import os, sys; from hogwild.data.atomic import replacing\n"
        "with replacing(sys.argv[1]) as draft: draft.mkdir(); os._exit(9)"
    )
    target = tmp_path / "out[1]"
    assert subprocess.run([sys.executable, "-c", code, target]).returncode == 9
    assert list(tmp_path.iterdir())
    with replacing(target) as slow:
        slow.write_text("slow")
        with replacing(target) as quick:
            quick.write_text("quick")
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "slow")


CAPPED = """
    import io, re, resource, numpy as np, hogwild
    rng = np.random.default_rng(0)
    def part():
        rows = (np.sort(rng.choice(9000, {length}, replace=False)) for _ in range(500))
        lines = (f"{{int(row[0] < 2)}} {{':1 '.join(map(str, row))}}:1\\n" for row in rows)
        return "".join(lines).encode()
    text = part()
    def convert_and_train(n_parts, name):
        store = hogwild.convert((io.BytesIO(text) for _ in range(n_parts)), {folder!r} + name)
        model = hogwild.HogwildClassifier("log_loss", alpha=0.01, n_jobs=2).fit(store, store.y)
        assert model.gap_ <= 1e-3
        return len(store.matrix.values), model.objective_
    _, expected = convert_and_train(4, "/warm")  # compiles, and starts the threads
    # RLIMIT_DATA counts anonymous memory, and not files that are mapped.
    used = int(re.search(r"VmData:\\s+(\\d+)", open("/proc/self/status").read())[1]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (used + {cap}, used + {cap}))
    entries, reached = convert_and_train({n_parts}, "/large")
    assert 8 * entries >= 4 * {cap} and entries > {least}
    assert abs(reached / expected - 1) < 1e-3
"""


def test_a_store_four_times_the_memory_cap(tmp_path):
    run_python(CAPPED.format(folder=str(tmp_path), length=2000, n_parts=70, cap=128 << 20, least=0))


@pytest.mark.huge
@pytest.mark.timeout(3600)
def test_more_than_2_to_the_31_non_zeros(tmp_path):
    code = CAPPED.format(
        folder=str(tmp_path), length=2000, n_parts=2200, cap=256 << 20, least=2**31
    )
    run_python(code, timeout=3000)


def test_zeros_are_not_stored(tmp_path):
    store = hogwild.convert(io.BytesIO(b"1 1:2 5:0\n-1 1:0 2:3\n"), tmp_path / "store")
    assert (store.matrix.values.tolist(), store.n_features) == ([2, 3], 6)
