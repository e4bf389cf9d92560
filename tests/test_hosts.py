"""Good behaviour inside other programs. Each case runs in a process of its own."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, run_python

SETUP = """
        import numba, numpy as np, hogwild
        from tests.support import documents, estimator
        X, y = documents()
        def fit(*_):
            model = estimator("log_loss", n_jobs=2).fit(X, y)
            assert model.gap_ <= 1e-3 and model.score(X, y) > 0.7
"""


def test_importing_loads_nothing_heavy():
    run_python(
        "import sys, hogwild.cli; assert not {'numpy', 'numba', 'sklearn'} & set(sys.modules)"
    )


def test_meta_estimators():
    run_python(
        SETUP
        + """
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.feature_extraction.text import TfidfTransformer
        from sklearn.model_selection import GridSearchCV
        from sklearn.pipeline import Pipeline
        pipeline = Pipeline([("tfidf", TfidfTransformer()), ("svm", estimator("hinge"))])
        grid = {"svm__alpha": [1.0, 1e-4]}
        search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise")
        assert search.fit(X, y).best_params_ == {"svm__alpha": 1e-4}
        chances = CalibratedClassifierCV(estimator("hinge"), cv=2).fit(X, y).predict_proba(X)[:, 1]
        assert abs(chances.mean() - np.mean(y > 0)) < 0.03
    """
    )


@pytest.fixture(params=["omp", "workqueue", "tbb"])
def layer(request, monkeypatch):
    layer, libraries = request.param, Path(sys.prefix, "lib")
    if layer == "tbb" and not (
        any(libraries.glob("libtbb.so*")) and importlib.util.find_spec("numba.np.ufunc.tbbpool")
    ):
        pytest.skip("TBB is not installed")
    monkeypatch.setenv("NUMBA_THREADING_LAYER", layer)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(libraries))
    return layer


def test_python_threads_and_forks_under_each_layer(layer):
    code = (
        SETUP
        + f"""
        import multiprocessing, os
        from concurrent.futures import ThreadPoolExecutor
        numba.set_num_threads(1)
        fit()
        assert numba.threading_layer() == {layer!r} and numba.get_num_threads() == 1
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(fit, range(12)))
        if (child := os.fork()) == 0:
            fit()
            os._exit(42)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map_async(fit, range(2)).get(100)
        fit()
    """
    )
    run_python(code)


def test_another_librarys_threads_before_a_fork_and_beside_us(layer):
    run_python("""
        import os, threading, numba, numpy as np
        theirs = numba.njit(parallel=True, nogil=True)(lambda a: a.sum())
        theirs(np.ones(1000))
        def fit():
            from tests.support import documents, estimator
            assert estimator("log_loss", n_jobs=2).fit(*documents()).gap_ <= 1e-3
        if (child := os.fork()) == 0:
            fit()
            os._exit(42)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 42
        import tests.support
        ours = threading.Thread(target=lambda: (fit(), os._exit(0)))
        ours.start()
        while ours.is_alive():
            theirs(np.ones(100_000))
        raise AssertionError
    """)


def test_a_thread_that_outlives_the_main_one(layer):
    code = """
        import threading, hogwild
        def late():
            threading.main_thread().join()
            from tests.support import documents, estimator
            print(estimator("log_loss", n_jobs=2).fit(*documents()).gap_ <= 1e-3)
        threading.Thread(target=late).start()
    """
    assert run_python(code).strip() == "True"


def test_the_start_method_is_left_to_the_host():
    run_python(
        SETUP
        + """
        fit()
        estimator("log_loss", verbose=1).fit(X, y)
        import multiprocessing
        multiprocessing.set_start_method("spawn")
        fit()
    """
    )


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs a second core to refuse")
def test_the_hosts_limits_apply_when_n_jobs_is_none(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    run_python("""
        import os, hogwild, threadpoolctl
        with threadpoolctl.threadpool_limits(1):  # before anything heavy is imported
            from hogwild.kernels.threads import available_threads
            assert (available_threads(), available_threads(2)) == (1, 2)
        import numba
        cores = available_threads(-1)
        assert available_threads() == cores
        numba.set_num_threads(1)
        assert (available_threads(), available_threads(-1)) == (1, cores)
        numba.set_num_threads(cores)
        os.environ["OMP_NUM_THREADS"] = "1,4"
        assert available_threads() == 1
    """)


def test_a_cpu_quota_limits_the_threads():
    # joblib reads this variable on the same path as a cgroup's quota.
    code = (
        SETUP
        + """
        assert estimator("log_loss", n_jobs=-1).fit(X, y).plan_.n_threads == 1
    """
    )
    run_python(code, NUMBA_NUM_THREADS="16", LOKY_MAX_CPU_COUNT="1")


def test_ctrl_c_is_seen_in_the_middle_of_an_epoch():
    """Counted in rows, not seconds: an epoch that would take many seconds is left early."""
    run_python("""
        import os, signal, threading, time, numpy as np
        from hogwild.engine import order
        from hogwild.engine.engine import Engine, new_table
        from hogwild.engine.pairs import Pairs
        from hogwild.engine.plan import Plan
        from tests.test_parallel import Increment
        engine = Engine(Plan("hogwild", 2, 2, 1000), new_table(2, (), float))
        rule = Increment(Pairs(np.tile(np.int32([0, 1]), (2**20, 1))), np.zeros(2**20))
        endless = order.in_sequence(2**40)._replace(blocks=np.zeros(2**20, int), shift=20)
        def interrupt():
            while rule.read[1] == 0:
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            engine.run(rule, endless, 10.0)
        except KeyboardInterrupt:
            assert 0 < engine.weights[0] < 2**32
        else:
            raise AssertionError
    """)


def test_ctrl_c_stops_a_fit():
    run_python(
        SETUP
        + """
        import os, signal, threading
        fit()
        model = estimator("log_loss", n_jobs=2, tol=None, max_iter=10**9)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.fit(X, y)
        except KeyboardInterrupt:
            fit()
        else:
            raise AssertionError
    """
    )


COMPILES = """
    import sys
    sys.path.insert(0, {folder!r})
    import numpy as np, hogwild
    from numba.core import event
    assert hogwild.__file__.startswith({folder!r})
    with event.install_recorder("numba:compile") as compiles:
        {work}
    print(len(compiles.buffer))
"""


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        ROOT / "hogwild", tmp_path / "hogwild", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path


def test_a_second_process_compiles_nothing():
    work = (
        "from tests.support import *; X, y = hogwild.load_svmlight(TRAIN); "
        "estimator('hinge', n_jobs=2).fit(X, y).predict(X)"
    )
    code = COMPILES.format(folder=str(ROOT), work=work)
    run_python(code)
    assert int(run_python(code)) == 0


def test_an_edit_recompiles_only_the_kernels_that_use_it(install):
    work = "from hogwild.data import validation; validation.as_matrix(np.eye(2), 1)"
    code = COMPILES.format(folder=str(install), work=work)
    assert int(run_python(code, NUMBA_CACHE_DIR="")) > 0
    for file, old, new, recompiles in [
        ("data/svmlight/decimal.py", "MAX_DIGITS = 18", "MAX_DIGITS = 17", False),
        ("kernels/intrinsics.py", '"add", at, x, "monotonic"', '"add", at, x, "seq_cst"', True),
    ]:
        source = install / "hogwild" / file
        assert old in source.read_text()
        source.write_text(source.read_text().replace(old, new))
        assert (int(run_python(code, NUMBA_CACHE_DIR="")) > 0) == recompiles


RULE = """
import sys; sys.path.insert(0, {folder!r}); sys.dont_write_bytecode = True
from typing import NamedTuple
import numpy as np
from numba.core import event
from hogwild.kernels import threads
from hogwild.kernels.jit import compiled
import helper

def define(factor):
    @compiled
    class Rule(NamedTuple):
        out: np.ndarray
        def work(self, thread, start, stop):
            self.out[0] = factor * helper.shifted({number})
    return Rule

def answer(rule):
    threads.run(rule, 1, 1, 1)
    return rule.out[0]

with event.install_recorder("numba:compile") as compiles:
    print(*(answer(define(factor)(np.zeros(1, int))) for factor in {factors}))
print(bool(compiles.buffer))
"""


@pytest.fixture
def own_rule(tmp_path):
    """Run a user's kernel, with a helper from a second file and a constant from a third."""

    def run(number=1, operator="+", shift=10, factors=(1,)):
        (tmp_path / "settings.py").write_text(f"SHIFT = {shift}")
        (tmp_path / "helper.py").write_text(
            "from hogwild.kernels.jit import inlined\nfrom settings import SHIFT\n"
            f"shifted = inlined(lambda x: x {operator} SHIFT)"
        )
        code = RULE.format(folder=str(tmp_path), number=number, factors=factors)
        return " ".join(run_python(code, NUMBA_CACHE_DIR=str(tmp_path / "cache")).split())

    return run


def test_a_users_kernel_follows_its_sources(own_rule):
    assert own_rule() == "11 True"
    assert own_rule() == "11 False"
    assert own_rule(2) == "12 True"
    assert own_rule(2, "*") == "20 True"
    assert own_rule(2, "*", 7) == "14 True"
    assert own_rule(2, "*", 7, factors=(1, 3)) == "14 42 True"  # as a notebook's cell, run again


def test_a_constant_that_changes_after_compiling_does_not_poison_the_cache(tmp_path):
    code = """
        from typing import NamedTuple
        import numpy as np
        from hogwild.kernels import threads
        from hogwild.kernels.jit import compiled, inlined
        rate = inlined(lambda: RATE)
        @compiled
        class Rule(NamedTuple):
            out: np.ndarray
            def work(self, thread, start, stop):
                self.out[0] = rate()
        for RATE, dtype in {}:
            threads.run(rule := Rule(np.zeros(1, dtype)), 1, 1, 1)
        print(rule.out[0])
    """
    run_python(code.format([(1, "f4"), (2, "f8")]), NUMBA_CACHE_DIR=str(tmp_path))
    assert float(run_python(code.format([(2, "f8")]), NUMBA_CACHE_DIR=str(tmp_path))) == 2


def test_a_damaged_cache_is_compiled_again(own_rule, tmp_path):
    own_rule()
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in b"", whole[:2000], whole[:2000] + bytes([whole[2000] ^ 1]) + whole[2001:]:
        file.write_bytes(damaged)
        assert own_rule() == "11 True"
    assert own_rule() == "11 False"


def test_a_cache_that_has_become_read_only_is_still_read(tmp_path):
    work = "from hogwild.data import validation; validation.as_matrix(np.eye(2), 1)"
    refuse = "import tempfile; tempfile.TemporaryFile = lambda **_: open('/', 'w'); "  # root too
    first, second = (COMPILES.format(folder=str(ROOT), work=how + work) for how in ("", refuse))
    assert int(run_python(first, NUMBA_CACHE_DIR=str(tmp_path))) > 0
    assert int(run_python(second, NUMBA_CACHE_DIR=str(tmp_path))) == 0


def test_a_terminal_is_told_of_compiling_once_and_the_clock_stands_still(tmp_path):
    code = """
        import io, sys, numpy as np
        from hogwild.data import validation
        from hogwild.kernels import waiting
        class Terminal(io.StringIO):
            isatty = lambda self: True
        sys.stderr = Terminal()
        for dtype in "f4", "f8":
            validation.as_matrix(np.eye(2, dtype=dtype), 1)
        print(sys.stderr.getvalue().count("compiling"), waiting._seconds.get() > 0)
    """
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["1", "True"]
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["0", "False"]


def test_nowhere_to_write(install):
    # Files in place of the folders stop root too, as permissions would not.
    for folder in list(install.glob("hogwild/**/")):
        (folder / "__pycache__").touch()
    work = "assert hogwild.HogwildClassifier().fit(np.eye(2), [0, 1]).gap_ <= 1e-3"
    code = COMPILES.format(folder=str(install), work=work)
    nowhere = os.devnull + "/home"
    assert int(run_python(code, HOME=nowhere, XDG_CACHE_HOME=nowhere, NUMBA_CACHE_DIR="")) > 0
    assert not list(install.rglob("*.nbc"))
