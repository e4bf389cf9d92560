"""Prints the seconds of six kinds of fit on small generated data. Run it with an empty cache."""

import json
import sys

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks.timing import once
from hogwild import HogwildClassifier, HogwildRegressor

# Rows, columns and non-zeros in a row; then the shape of the dense case.
SHAPES = {"wide": (20_000, 20_000, 30, (1000, 2000)), "narrow": (5000, 50, 10, (5000, 50))}


def fits(n_rows, n_columns, length, dense_shape):
    rng = np.random.default_rng(0)
    size = n_rows * length
    cells = np.arange(size) // length, (n_columns * rng.random(size) ** 3).astype(int)
    X = normalize(sparse.csr_matrix((rng.random(size), cells), (n_rows, n_columns)))
    scores = X @ rng.normal(size=(n_columns, 5))
    scores -= scores.mean(axis=0)
    two, many = scores[:, 0] > 0, scores.argmax(axis=1)
    dense = normalize(rng.normal(size=dense_shape))
    return [
        lambda: HogwildClassifier().fit(X, two),
        lambda: HogwildClassifier("log_loss").fit(X.astype(np.float32), two),
        lambda: HogwildRegressor(penalty="l1").fit(X, scores[:, 0]),
        lambda: HogwildClassifier().fit(dense, dense[:, 0] > 0),
        lambda: HogwildClassifier().fit(X, many),
        lambda: HogwildClassifier("log_loss").fit(X, many),
    ]


if __name__ == "__main__":
    print(json.dumps([once(fit)[0] for fit in fits(*SHAPES[sys.argv[1]])]))
