"""Public data from the folder that the HOGWILD_DATA variable names."""

import lzma
import os
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Memory
from scipy import sparse
from sklearn.datasets import fetch_rcv1, load_breast_cancer, load_diabetes, load_digits
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer
from sklearn.preprocessing import OneHotEncoder

import hogwild
from benchmarks.timing import BUILD

TWO_CLASSES = {
    "a9a": "a9a",
    "w8a": "w8a.xz",
    "mushrooms": "mushrooms",
    "Reuters": "example1.train",
    "heart": "heart_scale",
    "breast-cancer": "breast-cancer",
    "svmguide1": "svmguide1",
}


def is_present():
    return "HOGWILD_DATA" in os.environ


def locate(name):
    if not is_present():
        raise FileNotFoundError(f"set HOGWILD_DATA to the folder that holds {name}")
    return Path(os.environ["HOGWILD_DATA"]) / name


def svmlight(name, **options):
    return hogwild.load_svmlight(locate(f"svmlight/{name}"), **options)


def _tfidf(name, **options):
    return _vectorise(locate(f"text/{name}.tsv.xz"), options)


@Memory(BUILD / "corpora", verbose=0).cache
def _vectorise(path, options):
    with lzma.open(path, "rt", encoding="utf-8", newline="\n") as lines:
        labels, texts = zip(*(line.split("\t", 1) for line in lines), strict=True)
    X = TfidfVectorizer(dtype=np.float32, **{"sublinear_tf": True, **options}).fit_transform(texts)
    return X, np.unique(labels, return_inverse=True)[1]


def imdb():
    X, y = _tfidf("imdb.train", ngram_range=(1, 2), min_df=2)
    return X, 2 * y - 1


def imdb_counts():
    """Raw counts of words, which are far worse conditioned than tf-idf."""
    X, y = _tfidf("imdb.train", min_df=5, use_idf=False, norm=None, sublinear_tf=False)
    return X, 2 * y - 1


def flights(n_rows=None):
    """Whether a flight arrives over 15 minutes late, from one-hot facts known before it leaves."""
    table = pd.read_csv(locate("tables/flights.csv.xz")).dropna(subset="arr_delay")
    table = table.sample(n_rows or len(table), random_state=0)
    table["date"] = 100 * table["month"] + table["day"]
    known = table[["date", "hour", "carrier", "flight", "tailnum", "origin", "dest"]]
    X = OneHotEncoder(dtype=np.float32).fit_transform(known)
    return X, np.where(table["arr_delay"] > 15, 1, -1)


def wordnet():
    return _tfidf("wordnet")


def imdb_test():
    X, y = _tfidf("imdb.test", binary=True)
    return X, 2 * y - 1


def wordnet_halves():
    """Words and pairs, and whether the class is in the first half of the 45."""
    X, y = _tfidf("wordnet", ngram_range=(1, 2), min_df=2)
    return X, np.where(y < 22, 1, -1)


def imdb_letters():
    """The runs of three letters within the words of half the reviews."""
    X, y = _tfidf("imdb.test", analyzer="char_wb", ngram_range=(3, 3))
    return X[:12_500], 2 * y[:12_500] - 1


def departures():
    """Whether a flight leaves late, from one-hot pairs of facts. Rows are in order of time."""
    table = pd.read_csv(locate("tables/flights.csv.xz")).dropna(subset="dep_delay")
    fields = "month day origin", "month hour", "carrier dest", "origin hour", "dest month"
    fields += "carrier flight", "carrier month", "sched_dep_time", "tailnum", "dest hour"
    codes = np.column_stack([table.groupby(field.split()).ngroup() for field in fields])
    X = OneHotEncoder(dtype=np.float32).fit_transform(codes)
    return X, np.where(table["dep_delay"] > 0, 1, -1)


def news20_halves():
    """Tf-idf, and whether the group is among the first ten."""
    X, y = news20()
    return TfidfTransformer(sublinear_tf=True).fit_transform(X), np.where(y <= 10, 1, -1)


def clinc150_halves():
    X, y = _tfidf("clinc150.test")
    return X, np.where(y % 2, 1, -1)


def likes(name, above):
    """Whether a user rates an item highly, from the two of them, one-hot."""
    pairs, scores = ratings(name)
    return OneHotEncoder(dtype=np.float32).fit_transform(pairs), np.where(scores > above, 1, -1)


def lastfm():
    """Whether a user plays the most popular artist, from the others that they play."""
    users, artists = ratings("lastfm")[0].T
    plays = sparse.csr_matrix((np.ones(len(users), np.float32), (users, artists)))[np.unique(users)]
    is_top = np.arange(plays.shape[1]) == np.bincount(artists).argmax()
    return plays[:, ~is_top], 2 * plays[:, is_top].getnnz(axis=1) - 1


def papers(name):
    """A paper's class, from the papers that it is linked to."""
    adjacency, _, classes = citations(name)
    return sparse.csr_matrix(adjacency, dtype=np.float32), classes


def digits():
    """Whether a digit is odd, from its unscaled pixels."""
    X, y = load_digits(return_X_y=True)
    return sparse.csr_matrix(X), np.where(y % 2, 1, -1)


def wdbc():
    X, y = load_breast_cancer(return_X_y=True)
    return sparse.csr_matrix(X), 2 * y - 1


def diabetes():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    return sparse.csr_matrix(X), y


def clinc150():
    return _tfidf("clinc150.train", ngram_range=(1, 2))


def news20():
    """Raw word counts, as the file has them."""
    return svmlight("news20.bz2")


def yeast():
    """One of its 14 labels, the second, which about two rows in five have."""
    X, labels = svmlight("yeast_train.txt", multilabel=True)
    second = np.unique(np.concatenate(labels))[1]
    return X, np.array([1 if second in row else -1 for row in labels])


def ratings(name):
    """Last.fm's are counts of plays."""
    file = "filmtrust.txt" if name == "filmtrust" else f"{name}.tsv.xz"
    table = np.loadtxt(locate(f"ratings/{file}"), skiprows=int(name == "lastfm"))
    return table[:, :2].astype(int), table[:, 2]


def citations(name, noise=1.0):
    """A citation graph, with generated costs: each paper's class seen through Gaussian noise."""
    edges = np.loadtxt(locate(f"graphs/{name}.edges.tsv"), int)
    classes = np.loadtxt(locate(f"graphs/{name}.labels.tsv"), int, usecols=1)
    links = sparse.csr_matrix((np.ones(len(edges)), edges.T), shape=(len(classes),) * 2)
    adjacency = ((links + links.T) > 0) * 0.5
    seen = np.eye(classes.max() + 1)[classes]
    seen += noise * np.random.default_rng(0).normal(size=seen.shape)
    return adjacency, seen.max(axis=1, keepdims=True) - seen, classes


def rcv1(download):
    data = fetch_rcv1(download_if_missing=download)
    corporate = data.target[:, list(data.target_names).index("CCAT")].toarray().ravel()
    return data.data.astype(np.float32), 2 * corporate.astype(int) - 1


def two_classes(path):
    if path is None:
        raise FileNotFoundError("pass FILE=path to make")
    X, y = hogwild.load_svmlight(path)
    return X, np.where(y == y.max(), 1, -1)
