"""Raw text and tables, real and generated."""

import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pytest
from scipy import special

from benchmarks import corpora, generators

AFTER_DEPARTURE = ["dep_time", "dep_delay", "arr_time", "arr_delay", "air_time"]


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


def clicks(n_rows):
    """Criteo's shape: a label, 13 counts with gaps, and 26 ids of 3 to 10M values."""
    rng, columns, margins = np.random.default_rng(0), {}, np.zeros(n_rows)
    for field in range(13):
        counts = rng.lognormal(field / 3, 1.5, n_rows).astype(int)
        columns[f"count{field}"] = pa.array(counts, mask=rng.random(n_rows) < 0.2)
        margins += rng.normal(0, 0.15) * np.log1p(counts)
    for field, n_values in enumerate(np.geomspace(3, 1e7, 26).astype(int)):
        ranks = generators.zipf(rng, n_values, n_rows, exponent=1.2)
        distinct, places = np.unique(ranks, return_inverse=True)
        columns[f"id{field}"] = pa.array([f"x{id:07x}" for id in distinct.tolist()]).take(places)
        margins += rng.normal(0, 0.2, len(distinct))[places]
    clicked = rng.random(n_rows) < special.expit(margins - margins.mean() - 1.3)
    return pa.table({"label": clicked.astype(int), **columns})


def write_tsv(table, path):
    options = pyarrow.csv.WriteOptions(delimiter="\t", quoting_style="none")
    pyarrow.csv.write_csv(table, path, options)
