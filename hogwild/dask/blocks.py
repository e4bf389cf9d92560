"""The user's arrays as matching blocks of rows in the workers' memory."""

from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from distributed import Client, Future, futures_of

from hogwild.dask import cluster

Block = tuple[Future, Future, Future | None]  # X, y and the sample weights


def load(client: Client, X: da.Array, y: Any, weights: Any) -> list[Block]:
    """Compute the blocks that have rows, or those of them that are not in memory."""
    X = _measured(client, X)
    if not X.shape[0]:
        raise ValueError("X has no rows")
    arrays = [X, _aligned(client, "y", y, X)]
    if weights is not None:
        arrays.append(_aligned(client, "sample_weight", weights, X))
    columns = [_futures(_persisted(client, array)) for array in arrays]
    cluster.finish(client, list(flatten(columns)))
    if weights is None:
        columns.append([None] * X.numblocks[0])
    blocks = zip(*columns, strict=True)
    return [block for block, n_rows in zip(blocks, X.chunks[0], strict=True) if n_rows]


def _aligned(client: Client, name: str, array: Any, X: da.Array) -> da.Array:
    if not dask.is_dask_collection(array):  # Dask cannot choose chunks for strings
        array = da.from_array(np.asarray(array), chunks=-1)
    array = _measured(client, da.asarray(array))
    if array.shape[:1] != X.shape[:1]:
        raise ValueError(f"{name} has shape {array.shape}, but X has {X.shape[0]} rows")
    return array.rechunk({0: X.chunks[0]})


def _measured(client: Client, array: da.Array) -> da.Array:
    """With known numbers of rows. `compute_chunk_sizes` would wait for ever for a worker."""
    if not np.isnan(array.shape[:1]).any():
        return array
    array = _persisted(client, array)
    shapes = client.map(np.shape, _futures(array), priority=cluster.URGENT)
    cluster.finish(client, shapes)
    with cluster.noticing_losses():
        n_rows = tuple(shape.result(cluster.timeout())[0] for shape in shapes)
    return da.Array(array.dask, array.name, (n_rows, *array.chunks[1:]), meta=array)


def _persisted(client: Client, array: da.Array) -> da.Array:
    whole_rows = array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
    return client.persist(whole_rows, priority=cluster.URGENT)


def _futures(array: da.Array) -> list[Any]:
    by_key = {future.key: future for future in futures_of(array)}
    return [by_key[key] for key in flatten(array.__dask_keys__())]
