"""`hogwild compare` twice: where lock-free writes win, and where hot features defeat them."""

from pathlib import Path

import numpy as np
from scipy import sparse

import hogwild


def scattered(n_rows, n_features, length=30):
    """Unit rows whose columns are all equally rare, labelled by a random linear model."""
    rng = np.random.default_rng(0)
    columns = rng.integers(n_features, size=n_rows * length, dtype=np.int32)
    values = np.full(len(columns), length**-0.5, np.float32)
    X = sparse.csr_matrix((values, columns, length * np.arange(n_rows + 1)), (n_rows, n_features))
    X.sum_duplicates()
    return X, X @ rng.normal(size=n_features) > 0


def main(n_rows=300_000, n_features=4_000_000):
    print("The first run compiles, which takes most of a minute.")
    print("\n1. Generated rows that rarely meet, and a model larger than a core's cache\n")
    X, y = scattered(n_rows, n_features)
    print(hogwild.compare_modes(X, y, alpha=1 / n_rows, verbose=1))

    print("\n2. Real text, whose rows share their commonest words: WordNet's glosses\n")
    X, y = hogwild.load_svmlight(Path(__file__).parents[1] / "data/wordnet.train.svm")
    print(hogwild.compare_modes(X, y, epochs=100, verbose=1))


if __name__ == "__main__":
    main()
