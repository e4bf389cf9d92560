"""The client's handle on all shards: one call to each, and their answers added up in a tree."""

import functools
import uuid
from typing import Any

import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future, wait

from hogwild.dask import shard
from hogwild.dask.shard import Census
from hogwild.linear.base import LinearModel

_FAN_IN = 4  # answers that one worker adds up: levels of the tree against the bytes into each
_SMALL_BYTES = 100_000  # arguments below this travel inside each task, which saves a round trip


def add(*answers: Any) -> Any:
    """Sum numbers, arrays and lists, and tuples of them field by field."""
    first = answers[0]
    if isinstance(first, tuple):
        return getattr(type(first), "_make", tuple)(
            add(*field) for field in zip(*answers, strict=True)
        )
    return functools.reduce(lambda total, answer: total + answer, answers)


class _Parcel:
    """Keeps Dask from looking inside the arguments."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments


def _call(key: str, method: str, parcel: _Parcel) -> Any:
    return shard.call(key, method, parcel.arguments)


class Shards:
    """`blocks` holds a future of (X, y, weights) for each block of rows."""

    def __init__(
        self, client: Client, blocks: list[Future], estimator: LinearModel, offset: float
    ) -> None:
        self._client, self._blocks, self._estimator, self._offset = (
            client,
            blocks,
            estimator,
            offset,
        )
        self._prefix = uuid.uuid4().hex
        self._homes: dict[str, str] = {}
        self.exchanges = self.bytes = 0

    def __len__(self) -> int:
        return len(self._homes)

    def load(self, rng: np.random.Generator) -> Census:
        """Make a shard on each live worker, of the blocks that it holds, or of a fair share."""
        self.close()
        wait(self._blocks)
        workers = sorted(self._client.nthreads())
        if not workers:
            raise shard.ShardLostError("no worker is alive")
        holders, fair = self._client.who_has(self._blocks), -(-len(self._blocks) // len(workers))
        groups: dict[str, list[Future]] = {worker: [] for worker in workers}
        for block in self._blocks:
            near = [
                worker
                for worker in holders.get(block.key, ())
                if worker in groups and len(groups[worker]) < fair
            ]
            groups[min(near or workers, key=lambda worker: len(groups[worker]))].append(block)
        self._homes = {
            f"{self._prefix}-{uuid.uuid4().hex}": worker for worker in workers if groups[worker]
        }
        return self._gather(
            [
                self._submit(
                    worker,
                    shard.load,
                    key,
                    self._estimator,
                    self._offset,
                    int(rng.integers(2**32)),
                    groups[worker],
                )
                for key, worker in self._homes.items()
            ]
        )

    def call(self, method: str, *arguments: Any) -> Any:
        parcel: Any = _Parcel(arguments)
        size = sizeof(arguments)
        if size > _SMALL_BYTES:  # sent once; the workers pass it on to each other
            parcel = self._client.scatter(parcel, hash=False)
        answer = self._gather(
            [
                self._submit(worker, _call, key, method, parcel)
                for key, worker in self._homes.items()
            ]
        )
        self.exchanges += 1
        self.bytes += size + sizeof(answer)
        return answer

    def _submit(self, worker: str, function: Any, *arguments: Any) -> Future:
        # If the worker has died, the task must run elsewhere and fail, rather than wait for ever.
        return self._client.submit(
            function, *arguments, workers=[worker], allow_other_workers=True, pure=False
        )

    def _gather(self, futures: list[Future]) -> Any:
        while len(futures) > _FAN_IN:
            groups = (futures[start : start + _FAN_IN] for start in range(0, len(futures), _FAN_IN))
            futures = [self._client.submit(add, *group, pure=False) for group in groups]
        return add(*self._client.gather(futures))

    def close(self) -> None:
        self._client.run(shard.forget, self._prefix, on_error="ignore")
