"""Generated data with the skew of real data. Uniform columns would hide the hot features."""

import numpy as np
from scipy import sparse
from scipy.ndimage import gaussian_filter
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


def text_like(n_rows=677_000, n_features=47_000, words=100, seed=0, tfidf=True):
    """Unit-length tf-idf rows of Zipf words, or their counts. The defaults give RCV1's shape."""
    rng = np.random.default_rng(seed)
    lengths = 1 + rng.lognormal(np.log(words) - 0.18, 0.6, n_rows).astype(np.int64)
    indptr = np.concatenate([[0], np.cumsum(lengths)])
    columns = rng.permutation(n_features).astype(np.int32)[zipf(rng, n_features, indptr[-1])]
    counts = sparse.csr_matrix(
        (np.ones(len(columns), np.float32), columns, indptr), shape=(n_rows, n_features)
    )
    counts.sum_duplicates()
    X = TfidfTransformer(sublinear_tf=True).fit_transform(counts) if tfidf else counts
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


def ratings(n_ratings=10_000_000, n_users=200_000, n_items=20_000, rank=16, seed=0):
    """Stars from 1 to 5 with skewed activity and popularity, from fading factors plus noise."""
    rng = np.random.default_rng(seed)
    users = rng.permutation(n_users)[zipf(rng, n_users, n_ratings, exponent=0.5)]
    items = rng.permutation(n_items)[zipf(rng, n_items, n_ratings, exponent=0.8)]
    stars = 3.4 + rng.normal(0, 0.35, n_users)[users] + rng.normal(0, 0.45, n_items)[items]
    for strength in 0.35 / np.arange(1, rank + 1) ** 0.6:
        stars += strength * rng.normal(size=n_users)[users] * rng.normal(size=n_items)[items]
    stars += rng.normal(0, 0.65, n_ratings)
    return np.column_stack([users, items]), np.clip(stars.round(), 1, 5)


def choices(n_pairs=10_000_000, n_users=200_000, n_items=20_000, n_topics=100, seed=0):
    """About so many distinct (user, item) pairs. Activity and popularity are skewed.

    Each user has three topics, each topic a fiftieth of the items, and a tenth of the picks are
    by popularity alone.
    """
    rng = np.random.default_rng(seed)
    size = int(1.4 * n_pairs)
    users = zipf(rng, n_users, size, exponent=0.5)
    tastes = zipf(rng, n_topics, (n_users, 3), exponent=0.5)
    shelves = np.array([rng.choice(n_items, n_items // 50, False) for _ in range(n_topics)])
    shelves.sort()  # low numbers are popular, in every topic
    topics = tastes[users, zipf(rng, 3, size)]
    items = shelves[topics, zipf(rng, shelves.shape[1], size, exponent=0.7)]
    items = np.where(rng.random(size) < 0.1, zipf(rng, n_items, size, exponent=0.8), items)
    users, items = rng.permutation(n_users)[users], rng.permutation(n_items)[items]
    cells = rng.permutation(np.unique(users * n_items + items))[:n_pairs]
    return np.column_stack(np.divmod(cells, n_items))


def grid(shape):
    """The adjacency of a grid of any dimension, with unit weights."""
    nodes = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    first = np.concatenate([np.delete(nodes, -1, axis).ravel() for axis in range(len(shape))])
    second = np.concatenate([np.delete(nodes, 0, axis).ravel() for axis in range(len(shape))])
    upper = sparse.csr_matrix((np.ones(len(first)), (first, second)), shape=(nodes.size,) * 2)
    return upper + upper.T


def noisy_image(shape, n_labels=2, noise=1.0, seed=0):
    """Adjacency and costs for recovering smooth regions from Gaussian noise, and the regions."""
    rng = np.random.default_rng(seed)
    fields = [gaussian_filter(rng.normal(size=shape), max(shape) / 20) for _ in range(n_labels)]
    truth = np.argmax(fields, axis=0).ravel()
    seen = np.eye(n_labels)[truth] + noise * rng.normal(size=(len(truth), n_labels))
    return 0.5 * grid(shape), seen.max(axis=1, keepdims=True) - seen, truth
