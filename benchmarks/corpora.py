"""Public data from the folder that the HOGWILD_DATA variable names."""

import lzma
import os
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

import hogwild


def locate(name):
    if "HOGWILD_DATA" not in os.environ:
        raise FileNotFoundError(f"set HOGWILD_DATA to the folder that holds {name}")
    return Path(os.environ["HOGWILD_DATA"]) / name


def svmlight(name, **options):
    return hogwild.load_svmlight(locate(f"svmlight/{name}"), **options)


def _tfidf(name, **options):
    with lzma.open(locate(f"text/{name}.tsv.xz"), "rt", encoding="utf-8", newline="\n") as lines:
        labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    X = TfidfVectorizer(dtype=np.float32, sublinear_tf=True, **options).fit_transform(texts)
    return X, np.unique(labels, return_inverse=True)[1]


def imdb():
    X, y = _tfidf("imdb.train", ngram_range=(1, 2), min_df=2)
    return X, 2 * y - 1


def wordnet():
    return _tfidf("wordnet")


def clinc150():
    return _tfidf("clinc150.train", ngram_range=(1, 2))
