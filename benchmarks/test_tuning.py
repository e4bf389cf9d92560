"""Choosing the penalty over three folds, against scikit-learn's searches on the same cores."""

import json

import joblib
import numpy as np
import pytest
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.metrics import accuracy_score, log_loss, r2_score
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.svm import LinearSVC

import hogwild
from benchmarks import corpora
from benchmarks.timing import COMMAND, CORES, shell, steady, times

pytestmark = pytest.mark.filterwarnings("ignore")
CLASSES = ["IMDB", "WordNet", "flights", "a9a", "w8a", "text-like"]
REAL = ["IMDB", "WordNet", "CLINC150", "news20", "flights", "dna", *corpora.TWO_CLASSES]


def split(X, y):
    """A fifth is set aside. The searches' folds then see shuffled rows."""
    return train_test_split(X, y, test_size=0.2, random_state=0)


def race(record, name, data, ours, peer, title, measure, score):
    X, X_test, y, y_test = split(*data)
    joblib.Parallel(CORES)(joblib.delayed(LinearSVC)() for _ in range(9 * CORES))  # starts workers
    timing, _ = steady(lambda: ours.fit(X, y), warm=True)
    theirs, _ = steady(lambda: peer.fit(X, y))
    scores = " and ".join(f"{score(model, X_test, y_test):.4f}" for model in (ours, peer))
    row = {"data": name, "peer": title, "hogwild": str(timing), "its time": str(theirs)}
    record("tuning", row | {"ratio": times(theirs / timing), "held out": f"{measure} {scores}"})


@pytest.mark.parametrize("name", CLASSES)
def test_svm(name, load, record):
    ours = hogwild.HogwildClassifierCV("squared_hinge", cv=3, random_state=0)
    peer = GridSearchCV(LinearSVC(), {"C": [0.01, 0.1, 1, 10, 100]}, cv=3, n_jobs=CORES)

    def accuracy(model, X, y):
        return accuracy_score(y, model.predict(X))

    race(record, name, load(name), ours, peer, "GridSearchCV(LinearSVC)", "accuracy", accuracy)


@pytest.mark.parametrize("name", [name for name in CLASSES if name != "WordNet"] + ["dna"])
def test_logistic(name, load, record):
    ours = hogwild.HogwildClassifierCV("log_loss", cv=3, random_state=0)
    peer = LogisticRegressionCV(cv=3, scoring="neg_log_loss", n_jobs=CORES)

    def loss(model, X, y):
        return log_loss(y, model.predict_proba(X))

    race(record, name, load(name), ours, peer, "LogisticRegressionCV", "log loss", loss)


def dense_like():
    """Correlated columns, a fifth of which matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 100)) + rng.normal(size=(100_000, 1))
    return X, X[:, :20] @ rng.normal(size=20) + 4 * rng.normal(size=len(X))


@pytest.mark.parametrize("name", ["housing", "abalone", "dense-like", "a9a", "sample"])
def test_lasso(name, load, record):
    """Two classes are fitted as numbers. LassoCV gets narrow data dense, for its Gram matrix."""
    X, y = dense_like() if name == "dense-like" else load(name)
    X = X.toarray() if name in ("housing", "abalone", "a9a") else X
    ours = hogwild.HogwildRegressorCV(penalty="l1", cv=3, random_state=0)

    def r2(model, X, y):
        return r2_score(y, model.predict(X))

    data = X.astype(float), y
    race(record, name, data, ours, LassoCV(cv=3, n_jobs=CORES), "LassoCV", "R²", r2)


@pytest.mark.parametrize("name", REAL)
def test_defaults(name, load, record, tmp_path):
    """`hogwild train` against LIBLINEAR, neither with any option."""
    library = pytest.importorskip("liblinear.liblinearutil")
    X, X_test, y, y_test = split(*load(name))
    train, test = tmp_path / "train.svm", tmp_path / "test.svm"
    hogwild.dump_svmlight(X, y, train, zero_based=False)
    hogwild.dump_svmlight(X_test, y_test, test, zero_based=False)
    facts = json.loads(
        shell(*COMMAND, "train", train, "-o", tmp_path / "model", "--test", test, "--json")
    )
    predicted = library.predict([], X_test, library.train(y, X, "-q"), "-q")[0]
    row = {
        "data": name,
        "rows held out": len(y_test),
        "hogwild": f"{facts['test']['accuracy']:.4f}",
    }
    record("defaults", row | {"LIBLINEAR": f"{accuracy_score(y_test, predicted):.4f}"})
