import gzip
import json
import os
import pty
import shlex
import signal
import subprocess
import sys
import termios
import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import hogwild
from hogwild import cli
from hogwild.cli import labels
from tests.support import TEST, TRAIN, objective, small

pytestmark = pytest.mark.filterwarnings("ignore:column 0 is written")


def test_train_then_predict(run):
    facts = json.loads(run("train -o m --json --plot curve.png --test", TEST, TRAIN).out)
    model = hogwild.load_model("m")
    assert facts["loss"] == model.loss == "squared_hinge"
    assert facts["objective"] == pytest.approx(objective(model, *hogwild.load_svmlight(TRAIN)))
    X, y = hogwild.load_svmlight(TEST, model.n_features_in_)
    out, err = run("predict m --json", TEST)
    assert out.split() == [str(int(label)) for label in model.predict(X)]
    assert json.loads(err)["accuracy"] == facts["test"]["accuracy"] == model.score(X, y) > 0.94
    with open("curve.png", "rb") as picture:
        assert picture.read(4) == b"\x89PNG"


def test_options_reach_the_estimator(run):
    run(
        "train -o m --loss log_loss -c 2 --class-weight 1=3 --no-fit-intercept "
        "--tol none --max-iter 3",
        TRAIN,
        TRAIN,
    )
    model = hogwild.load_model("m")
    weight = 2 * np.where(hogwild.load_svmlight(TRAIN)[1] == 1, 3, 1).sum()
    assert (model.alpha, model.class_weight, model.n_iter_) == (1 / (2 * weight), {1: 3}, 3)
    assert not model.intercept_.any()
    chances = np.loadtxt(run("predict m -p", TEST).out.splitlines())
    np.testing.assert_allclose(
        chances,
        model.predict_proba(hogwild.load_svmlight(TEST, model.n_features_in_)[0]),
        rtol=1e-6,
    )


def test_regression_on_wider_and_narrower_files(run, tmp_path):
    X, y = small(n_classes=0)
    hogwild.dump_svmlight(X, y, "train")
    run("train train -o m --loss squared_error -c 1")
    model = hogwild.load_model("m")
    assert model.alpha == 1 / (2 * len(y))
    for line in "0 1:2", "0 1:2 500:7":
        (tmp_path / "test").write_text(line)
        assert float(run("predict m test --zero-based").out) == pytest.approx(
            2 * model.coef_[1] + model.intercept_[0]
        )


def test_many_labels(run, tmp_path):
    (tmp_path / "data").write_text("3,10 0:1 1:1\n3 0:1\n10 1:1\n 2:1\n" * 5)
    run("train data -o m --multilabel")
    run("train data -o m --init m --cv 2 --alphas 0.001")
    out, err = run("predict m data")
    assert out.split("\n")[:4] == ["3,10", "3", "10", ""]
    assert "micro_f1   1\n" in err


def test_alpha_is_chosen_unless_it_is_given(run):
    X, y = hogwild.load_svmlight(TRAIN)
    hogwild.dump_svmlight(X * 1000, y, "large")
    plain, large = (json.loads(run("train -o m --json", data).out) for data in (TRAIN, "large"))
    assert "held-out" in plain["chosen"] and large["alpha"] == hogwild.load_model("m").alpha
    assert 1e5 < large["alpha"] / plain["alpha"] < 1e7
    for options in "--alpha 0.0001", "--solver sgd --tol none --max-iter 2":
        facts = json.loads(run(f"train -o m --json {options}", TRAIN).out)
        assert facts["alpha"] == 1e-4 and "chosen" not in facts
    facts = json.loads(run("train -o m --cv 4 --alphas 0.1,0.0001 --json", TRAIN).out)
    assert facts["alpha"] == 1e-4 and "8,000 held-out" in facts["chosen"]


def test_starting_from_a_model(run, tmp_path):
    cold = json.loads(run("train -o m --loss log_loss --tol 1e-7 --json", TRAIN).out)
    (tmp_path / "wider").write_bytes(TRAIN.read_bytes() + b"1 9999:1e-9\n")
    warm = json.loads(run("train wider -o m --init m --json --tol 1e-4").out)
    assert (warm["loss"], warm["features"]) == ("log_loss", 10_000)
    assert warm["epochs"] <= 2 < cold["epochs"]


def test_convert_and_analyze(run):
    assert json.loads(run("convert -o store --json", TRAIN).out)["rows"] == 8000
    run("train store -o m")
    assert run("predict m store").out == run("predict m", TRAIN).out
    report = json.loads(run("analyze store --json --n-workers 8").out)
    assert (
        report["average_degree"]
        == hogwild.analyze_conflicts(hogwild.load_svmlight(TRAIN)[0]).average_degree
    )
    assert "will use 8 threads" in run("analyze --n-workers 8", TRAIN).out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train missing -o m", "does not exist"),
        ("train bad -o m", "bad, line 2"),
        ("train data", "--output"),
        ("train data -o nowhere/m", "cannot write"),
        ("train data -o data", "is an input"),
        ("train data -o m --loss huber --class-weight balanced", "does not apply"),
        ("train data -o m --l1-ratio 7", "l1_ratio"),
        ("train data -o m --tol x", "--tol"),
        ("train data -o m -c 1 --alpha 1", "only one"),
        ("train data -o m --plot curve.doc", ".png"),
        ("train data -o m -j 0", "n_jobs"),
        ("train data -o m --cv 9", "rows"),
        ("train real -o m", "squared_error"),
        ("train . -o m", "not a store"),
        ("predict data data", "not a hogwild model"),
        ("predict hinge data -p", "log_loss"),
        ("convert data -o data", "already exists"),
        ("trian", "No such command"),
    ],
)
def test_a_mistake_gets_one_line(run, tmp_path, command, cause):
    for name, text in {
        "data": "1 1:1\n2 2:1\n",
        "bad": "1 1:1\n1 x\n",
        "real": "1.5 1:1\n2 2:1",
    }.items():
        (tmp_path / name).write_text(text)
    run("train data -o hinge")
    with pytest.raises(SystemExit) as stop:
        sys.argv = ["hogwild", *command.split()]
        cli.main()
    out, err = run("--version")
    assert stop.value.code in (1, 2)
    assert err.startswith("error: ") and cause in err and err.count("\n") == 1
    assert out.count("\n") == 1 and not (tmp_path / "m").exists()


@pytest.mark.parametrize(
    "quantity",
    [
        lambda score, rng: np.round(2e5 + 3e4 * score),
        lambda score, rng: np.round(2e5 + 3e4 * score + 2e4 * rng.normal(size=len(score)), -3),
        lambda score, rng: rng.poisson(np.exp(2 + score / 2)),
        lambda score, rng: rng.poisson(np.exp(1.5 * score - 1)),
        lambda score, rng: rng.poisson(50, len(score)),
    ],
    ids=["prices", "round prices", "counts", "mostly 0", "unexplained"],
)
def test_quantities_are_not_classes(run, quantity):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 5))
    hogwild.dump_svmlight(X * [1, 1, 1e4, 1, 1], quantity(X[:, 0], rng), "data")
    run("convert data -o store")
    for source in "data", "store":
        assert "--loss squared_error" in run(f"train {source} -o m", status=1).err


@pytest.mark.parametrize("n_classes", [25, 150, 1000])
@pytest.mark.parametrize("tail", [0, 1])
@pytest.mark.parametrize("spacing", [1, 37])
def test_many_classes_are_not_quantities(n_classes, tail, spacing):
    rng = np.random.default_rng(0)
    chances = 1 / np.arange(1, n_classes + 1) ** tail
    y = rng.choice(n_classes, 3000, p=chances / chances.sum())
    X = sparse.csr_matrix(rng.normal(size=(n_classes, 8))[y] + rng.normal(size=(3000, 8)))
    labels.refuse_quantities(X, spacing * y, loss_was_chosen=False)
    with pytest.raises(ValueError, match="prices"):
        labels.refuse_quantities(X, np.round(1e5 * X.toarray()[:, 0]), loss_was_chosen=False)


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_a_model_from_scikit_learns_one_based_loader(run, penalty):
    from sklearn.datasets import load_svmlight_file

    X, y = load_svmlight_file(TRAIN, dtype=np.float32)
    model = hogwild.HogwildClassifier(penalty=penalty, tol=0.1).fit(X, y)
    hogwild.save_model(model, "m")
    run("convert -o store", TEST)
    expected = model.predict(load_svmlight_file(TEST, n_features=X.shape[1])[0]).tolist()
    for data in TEST, "store":
        assert "--one-based" in run("predict m", data, status=1).err
        assert list(map(float, run("predict m --one-based", data).out.split())) == expected


def test_starting_from_a_model_of_hashed_indices(run, tmp_path):
    (tmp_path / "first").write_text("1 7:1\n2 2000000000:1\n3 9:1\n")
    (tmp_path / "wider").write_text("1 7:1\n2 2000000000:1\n3 2147483646:1\n")
    run("train first -o m")
    tracemalloc.start()
    run("train wider -o m --init m")
    predicted, peak = run("predict m wider").out, tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert predicted.split() == ["1", "2", "3"] and peak < 100e6


COMMAND = [sys.executable, "-m", "hogwild"]


def test_compressed_standard_input(tmp_path):
    packed = gzip.compress(TRAIN.read_bytes())
    subprocess.run([*COMMAND, "train", "-", "-o", tmp_path / "m"], input=packed, check=True)
    assert hogwild.load_model(tmp_path / "m").n_samples_seen_ == 8000


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's full device")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_fails_and_a_closed_pipe_is_quiet(run, monkeypatch, unbuffered):
    run("train -o m", TRAIN)
    run("predict m", TRAIN)  # compiles
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)

    def shell(line):
        script = f"trap '' XFSZ; hogwild() {{ {shlex.join(COMMAND)} \"$@\"; }}; {line}"
        return subprocess.run(["sh", "-c", script, TRAIN], capture_output=True, text=True)

    for line in 'ulimit -f 8; hogwild predict m "$0" > out', "hogwild --help > /dev/full":
        result = shell(line)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert shell('hogwild predict m "$0" | true').stderr == ""


def test_a_terminal_gets_a_bar_and_ctrl_c_saves(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 120))
    options = ["--tol", "none", "--max-iter", str(10**9), "-o", tmp_path / "m"]
    with subprocess.Popen([*COMMAND, "train", TRAIN, *options], stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while shown.count(b"gap=") < 3:
            shown += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(screen, 1000)
    assert process.returncode == 130
    assert b"Traceback" not in shown
    assert hogwild.load_model(tmp_path / "m").score(*hogwild.load_svmlight(TRAIN)) > 0.9


def test_a_second_test_file_is_not_trained_on(run):
    assert "training or testing" in run("train -o m", TRAIN, "--test", TEST, TEST, status=2).err
    facts = json.loads(run("train -o m --json", TRAIN, "--test", TEST, "--test", TEST).out)
    assert facts["rows"] == 8000
