"""The featurizer against scikit-learn's, on raw text and tables."""

import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC

import hogwild
from benchmarks import corpora, generators
from benchmarks.timing import Timing, measure, once, times
from hogwild.data.tables import Table

AFTER_DEPARTURE = ["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"]
CODES = ["month", "day", "hour", "carrier", "flight", "tailnum", "origin", "dest", "time_hour"]


def locate(name):
    try:
        return corpora.locate(name)
    except OSError as error:
        pytest.skip(str(error))


def labelled(name):
    with lzma.open(locate(f"text/{name}.tsv.xz"), "rt", encoding="utf-8", newline="\n") as lines:
        labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    return list(texts), np.array(labels)


def corpus(name):
    """The texts and labels to train on, and those to test on."""
    if name != "WordNet":
        return labelled(f"{name.lower()}.train"), labelled(f"{name.lower()}.test")
    texts, labels = labelled("wordnet")
    order = np.random.default_rng(0).permutation(len(texts))
    return [([texts[i] for i in rows], labels[rows]) for rows in np.split(order, [100_000])]


def flights():
    frame = pd.read_csv(locate("tables/flights.csv.xz")).dropna(subset="arr_delay")
    frame = frame.sample(frac=1, random_state=1)
    X, y = frame.drop(columns=AFTER_DEPARTURE), (frame.arr_delay > 15).to_numpy()
    return (X[:250_000], y[:250_000]), (X[250_000:], y[250_000:])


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


def write_clicks(path, n_rows):
    """Criteo's shape: a label, 13 counts with gaps, and 26 ids of 3 to 10M values."""
    rng = np.random.default_rng(0)
    columns = {"click": rng.integers(2, size=n_rows)}
    for field in range(13):
        counts = rng.lognormal(field / 3, 1.5, n_rows).astype(int)
        columns[f"count{field}"] = pa.array(counts, mask=rng.random(n_rows) < 0.2)
    for field, n_values in enumerate(np.geomspace(3, 1e7, 26).astype(int)):
        ranks = generators.zipf(rng, n_values, n_rows, exponent=1.2)
        distinct, places = np.unique(ranks, return_inverse=True)
        columns[f"id{field}"] = pa.array([f"x{id:07x}" for id in distinct.tolist()]).take(places)
    options = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(pa.table(columns), path, options)


def test_clicks(size, ours, record, tmp_path):
    n_rows, path = size(1_000_000), tmp_path / "clicks.tsv"
    write_clicks(path, n_rows)
    timing, _ = ours(
        lambda: hogwild.Featurizer().fit_transform(Table(path, label="click").read().X)
    )
    counts = [f"count{field}" for field in range(13)]
    encoder = make_column_transformer(
        (StandardScaler(), counts), remainder=OneHotEncoder(handle_unknown="ignore")
    )
    read = lambda: pd.read_csv(path, sep="\t", engine="pyarrow").drop(columns="click")  # noqa: E731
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
