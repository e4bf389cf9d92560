"""How one request reaches every shard: down a tree of actors, whose answers add up on the way back.

An actor's calls do not queue with tasks, so no other job can delay them or have them stolen.
"""

import asyncio
import functools
import operator
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker
from distributed.protocol import to_serialize

_BRANCHES = 4  # levels of the tree against the bytes through each worker


class Request(NamedTuple):
    method: str
    arguments: tuple[Any, ...]
    others: list[tuple[str, str]]  # the worker and key of each actor that it has yet to reach


class Node:
    """An actor that answers for itself and for those below it."""

    async def relay(self, request: Request) -> Any:
        branches = [request.others[start::_BRANCHES] for start in range(_BRANCHES)]
        below = [
            _ask(*head, request._replace(others=rest)) for head, *rest in filter(None, branches)
        ]
        return _add(*await asyncio.gather(asyncio.to_thread(self._answer, request), *below))

    def _answer(self, request: Request) -> Any:
        with np.errstate(all="ignore"):
            return getattr(self, request.method)(*request.arguments)


async def _ask(worker: str, key: str, request: Request) -> Any:
    """What an `Actor` handle sends. On a worker, a handle hangs if the connection fails."""
    peer = get_worker().rpc(worker)
    reply = await peer.actor_execute(actor=key, function="relay", args=[to_serialize(request)])
    if reply["status"] != "OK":
        raise reply["exception"]
    return reply["result"]


def _add(*answers: Any) -> Any:
    """Sum numbers, arrays and lists, and tuples of them field by field."""
    first = answers[0]
    if isinstance(first, tuple):
        fields = (_add(*field) for field in zip(*answers, strict=True))
        return getattr(type(first), "_make", tuple)(fields)
    return functools.reduce(operator.add, answers)
