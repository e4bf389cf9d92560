"""The featurizer against scikit-learn's, on raw text and tables."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import hogwild
from benchmarks.raw import clicks, corpus, flights, write_tsv
from benchmarks.scripts import CODES
from benchmarks.timing import Timing, measure, once, times
from hogwild.data.tables import Table


def tfidf():
    return TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, dtype=np.float32)


def one_hot():
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((encoder, CODES), remainder=StandardScaler())


def row(what, timing, name, peer, quality=""):
    cells = {"hogwild": str(timing), "peer": f"{name}: {peer}", "ratio": times(peer / timing)}
    return {"what": what, **cells, "held out, ours and theirs": quality}


@pytest.mark.parametrize("name", ["IMDB", "CLINC150", "WordNet"])
def test_text(name, ours, record):
    (train, y), (test, truth) = corpus(name)
    featurizer, vectorizer = hogwild.Featurizer(), tfidf()
    timing, X = ours(lambda: featurizer.fit_transform(train), rounds=7)
    peer, theirs = measure(lambda: vectorizer.fit_transform(train), 1 if name == "IMDB" else 3)
    accuracies = [
        LinearSVC(random_state=0).fit(matrix, y).score(step.transform(test), truth)
        for step, matrix in [(featurizer, X), (vectorizer, theirs)]
    ]
    assert accuracies[0] > accuracies[1] - 0.005
    quality = "accuracy {:.4f}, {:.4f}".format(*accuracies)
    record("features", row(f"{name}, words and pairs", timing, "TfidfVectorizer", peer, quality))


def test_flights(ours, record):
    (train, y), (test, truth) = flights()
    featurizer, encoder = hogwild.Featurizer(), one_hot()
    timing, X = ours(lambda: featurizer.fit_transform(train))
    peer, theirs = measure(lambda: encoder.fit_transform(train))

    def best(model, step, matrix):
        fits = (model.set_params(C=C).fit(matrix, y) for C in (0.1, 0.2, 0.5, 1, 2))
        held_out = step.transform(test)
        return min(log_loss(truth, fit.predict_proba(held_out)) for fit in fits)

    losses = (
        best(hogwild.HogwildClassifier("log_loss"), featurizer, X),
        best(LogisticRegression(solver="newton-cg"), encoder, theirs),
    )
    assert losses[0] < losses[1] + 0.002
    quality = "log loss {:.4f}, {:.4f}".format(*losses)
    record("features", row("flights, 250,000 rows", timing, "one-hot", peer, quality))


def test_clicks(size, ours, record, tmp_path):
    n_rows, path = size(1_000_000), tmp_path / "clicks.tsv"
    write_tsv(clicks(n_rows), path)
    timing, _ = ours(
        lambda: hogwild.Featurizer().fit_transform(Table(path, label="label").read().X)
    )
    counts = [f"count{field}" for field in range(13)]
    encoder = make_column_transformer(
        (StandardScaler(), counts), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    read = lambda: pd.read_csv(path, sep="\t", engine="pyarrow").drop(columns="label")  # noqa: E731
    peer, _ = measure(lambda: encoder.fit_transform(read()), 1)
    what = f"{n_rows:,} generated clicks × 39 fields, from TSV"
    record("features", row(what, timing, "pandas and one-hot", peer))


@pytest.mark.parametrize("name", ["IMDB", "CLINC150", "flights"])
def test_one_row(name, record, tmp_path):
    (train, y), (test, _) = flights() if name == "flights" else corpus(name)
    model = make_pipeline(hogwild.Featurizer(), hogwild.HogwildClassifier()).fit(train, y)
    hogwild.save_model(model, tmp_path / "model")
    loaded = hogwild.load_model(tmp_path / "model")
    peer = make_pipeline(one_hot() if name == "flights" else tfidf(), LinearSVC()).fit(train, y)
    rows = [test[i : i + 1] for i in range(0, 3000, 10)]
    runs = [
        [
            once(lambda side=side: [side.predict(one) for one in rows])[0] / len(rows)
            for side in (loaded, peer)
        ]
        for _ in range(6)
    ]
    timing, theirs = map(Timing, zip(*runs[1:], strict=True))
    record("features", row(f"predicting one raw row of {name}", timing, "a pipeline", theirs))
