"""A Dask cluster of worker processes on loopback, and data spread over it."""

import itertools

import dask
import dask.array as da
import numpy as np
from distributed import Client
from scipy import sparse


def cluster(n_workers):
    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    )


def spread(X, n_blocks, folder):
    """Blocks that load from files, so that Dask can recompute those of a worker that dies."""
    blocks = []
    for start, stop in itertools.pairwise(np.linspace(0, X.shape[0], n_blocks + 1).astype(int)):
        path = f"{folder}/{start}-{stop}.npz"
        sparse.save_npz(path, X[start:stop], compressed=False)
        block = dask.delayed(sparse.load_npz)(path)
        blocks.append(da.from_delayed(block, (stop - start, X.shape[1]), meta=X[:0, :0]))
    return da.concatenate(blocks).persist()
