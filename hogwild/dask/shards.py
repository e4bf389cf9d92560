"""The client's handle on all shards: it places them, and calls them as one."""

import contextlib
from typing import Any

import dask.array as da
import numpy as np
from dask.sizeof import sizeof
from distributed import Client, Future

from hogwild.dask import blocks, cluster
from hogwild.dask.blocks import Block
from hogwild.dask.shard import Shard
from hogwild.dask.tree import Request


class Shards:
    def __init__(self, client: Client, X: da.Array, y: Any, weights: Any) -> None:
        self._client, self._data, self._n_features = client, (X, y, weights), X.shape[1]
        self._blocks: list[Block] = []  # kept, so that a death costs only its own blocks
        self._actors: list[Future] = []
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._actors)

    def load(self, rng: np.random.Generator) -> None:
        """Make a new shard on each worker that is free."""
        client, self._actors = self._client, []
        self._blocks = blocks.load(client, *self._data)
        self._actors = [
            client.submit(
                Shard,
                group,
                self._n_features,
                int(rng.integers(2**32)),
                actor=True,
                workers=[worker],
                allow_other_workers=True,  # or it would wait for ever for one that has just died
                priority=cluster.URGENT,
            )
            for worker, group in self._shared_among(cluster.free_workers(client)).items()
            if group
        ]
        with cluster.noticing_losses():
            cluster.finish(client, self._actors)
            self._root = self._actors[0].result(cluster.timeout())
            homes = client.who_has(self._actors)
        self._others = [(home, one.key) for one in self._actors[1:] for home in homes[one.key]]
        if len(self._others) != len(self) - 1:
            raise cluster.LostError(cluster.DYING)

    def _shared_among(self, workers: list[str]) -> dict[str, list[Block]]:
        """Each worker gets the blocks that it holds, up to a fair share."""
        holders = self._client.who_has([X for X, _, _ in self._blocks])
        fair = len(self._blocks) / len(workers)
        groups: dict[str, list[Block]] = {worker: [] for worker in workers}
        for block in self._blocks:
            near = [w for w in holders[block[0].key] if w in groups and len(groups[w]) < fair]
            groups[min(near or workers, key=lambda worker: len(groups[worker]))].append(block)
        return groups

    def call(self, method: str, *arguments: Any) -> Any:
        """The sum of all shards' answers."""
        with cluster.noticing_losses(self._actors):
            reply = self._root.relay(Request(method, arguments, self._others))
            while not reply.done():
                # The scheduler knows of a death long before a connection gives up.
                if cluster.any_lost(self._actors):
                    raise cluster.LostError(cluster.DYING)
                with contextlib.suppress(TimeoutError):
                    reply.result(cluster.GLANCE)
            answer = reply.result()
        self.bytes += sizeof(arguments) + sizeof(answer)
        return answer

    def close(self) -> None:
        """Free the workers' memory now: a traceback may keep this object for long."""
        self._client.cancel(self._actors)
        self._blocks = []
