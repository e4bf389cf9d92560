"""Generated data with the skew of real data. Uniform columns would hide the hot features."""

import numpy as np
from scipy import sparse
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer


def zipf(rng, n_values, size, exponent=1.0):
    """Ranks in [0, n_values) whose frequency falls as rank ** -exponent."""
    draws = rng.random(size)
    if exponent == 1.0:
        ranks = (n_values + 1.0) ** draws
    else:
        power = 1.0 - exponent
        ranks = (1.0 + draws * ((n_values + 1.0) ** power - 1.0)) ** (1.0 / power)
    return np.minimum(ranks.astype(np.int32) - 1, n_values - 1)


def _labels(rng, X, sharpness, offset):
    """Labels of ±1 from a logistic model with random weights."""
    scores = X @ rng.standard_normal(X.shape[1]).astype(X.dtype)
    scores = sharpness * (scores - scores.mean()) / scores.std() + offset
    return np.where(rng.random(len(scores)) < expit(scores), 1, -1)


def text_like(n_rows=677_000, n_features=47_000, words=100, seed=0):
    """Unit-length tf-idf rows of Zipf words. The defaults give RCV1's shape, 75 non-zeros a row."""
    rng = np.random.default_rng(seed)
    lengths = 1 + rng.lognormal(np.log(words) - 0.18, 0.6, n_rows).astype(np.int64)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    columns = rng.permutation(n_features).astype(np.int32)[zipf(rng, n_features, indptr[-1])]
    counts = sparse.csr_matrix(
        (np.ones(len(columns), np.float32), columns, indptr), shape=(n_rows, n_features)
    )
    counts.sum_duplicates()
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return X, _labels(rng, X, sharpness=6.0, offset=0.0)


def click_like(n_rows=2_000_000, n_features=1_000_000, n_fields=39, seed=0):
    """Hashed one-hot fields of 3 to 10M values, with Criteo's shape and share of clicks."""
    rng = np.random.default_rng(seed)
    columns = np.empty((n_rows, n_fields), np.int32)
    for field, n_values in enumerate(np.geomspace(3, 1e7, n_fields).astype(int)):
        buckets = rng.integers(n_features, size=n_values, dtype=np.int32)
        columns[:, field] = buckets[zipf(rng, n_values, n_rows, exponent=1.2)]
    X = sparse.csr_matrix(
        (np.ones(columns.size, np.float32), columns.ravel(), np.arange(n_rows + 1) * n_fields),
        shape=(n_rows, n_features),
    )
    X.sum_duplicates()
    return X, _labels(rng, X, sharpness=1.5, offset=-1.5)
