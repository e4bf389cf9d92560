"""HOGWILD! as Niu, Recht, Ré and Wright (2011) print it, for logistic loss. It needs no engine."""

from pathlib import Path

import numpy as np
from numba import njit, prange
from sklearn.datasets import load_svmlight_file


@njit(parallel=True, nogil=True)
def epoch(indptr, indices, values, labels, rows, step, weights):
    """Every thread reads and writes the one array of weights, with no lock."""
    for i in prange(len(rows)):
        row = rows[i]
        margin = 0.0
        for j in range(indptr[row], indptr[row + 1]):
            margin += values[j] * weights[indices[j]]
        slope = -labels[row] / (1 + np.exp(labels[row] * margin))
        for j in range(indptr[row], indptr[row + 1]):
            weights[indices[j]] -= step * slope * values[j]


data = Path(__file__).parents[1] / "data"
X, y = load_svmlight_file(data / "wordnet.train.svm")
X_test, y_test = load_svmlight_file(data / "wordnet.test.svm", n_features=X.shape[1])
rng, weights = np.random.default_rng(0), np.zeros(X.shape[1])
for k in range(10):
    rows = rng.integers(len(y), size=len(y))
    epoch(X.indptr, X.indices, X.data, y, rows, 0.9**k, weights)

accuracy = np.mean(np.sign(X_test @ weights) == y_test)
print(f"Animal or plant? {accuracy:.1%} of held-out glosses are right.")
