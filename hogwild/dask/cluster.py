"""Waiting on a cluster that other jobs share, and whose workers may die at any moment."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import TypeVar

import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_client, get_worker, wait, worker_client

URGENT = 1000  # a priority: the tasks that start a fit are short, and all its workers wait for them
GLANCE = 0.5  # seconds between looks at whether the workers still live
_GRACE = 2.0  # seconds for a busy worker to free a thread: a later start against one worker fewer
_MAX_LOSSES = 5  # in a row, with no step completed between them
_TIMEOUT_SETTING, _DEFAULT_TIMEOUT = "distributed.scheduler.no-workers-timeout", "60s"
_SIGNS_OF_DEATH = OSError, RuntimeError, CancelledError, KilledWorker
DYING = "the Dask workers keep dying, or cannot be reached"

Result = TypeVar("Result")


class LostError(Exception):
    """A worker has gone, and with it what it held."""


def any_lost(actors: Sequence[Future]) -> bool:
    return any(actor.status != "finished" for actor in actors)


@contextlib.contextmanager
def noticing_losses(actors: Sequence[Future] = ()) -> Iterator[None]:
    """Dask reports a death in many ways, and that of an actor differently in each release."""
    try:
        yield
    except Exception as error:
        if isinstance(error, _SIGNS_OF_DEATH) or any_lost(actors):
            raise LostError(DYING) from error
        raise


def surviving(attempt: Callable[[], Result], recover: Callable[[], None] = lambda: None) -> Result:
    for losses in range(_MAX_LOSSES):
        try:
            if losses:
                recover()
            return attempt()
        except LostError as error:
            message, cause = str(error), error.__cause__
    raise RuntimeError(message) from cause


def current_client() -> contextlib.AbstractContextManager[Client]:
    """A fit inside a task gives up the task's thread, which its own tasks may need."""
    try:
        get_worker()
    except ValueError:
        return contextlib.nullcontext(get_client())
    return worker_client()


def timeout() -> float:
    """Seconds for which a cluster may have no worker."""
    return parse_timedelta(dask.config.get(_TIMEOUT_SETTING, None) or _DEFAULT_TIMEOUT)


def _live_workers(client: Client) -> list[str]:
    if not client.nthreads():
        try:
            client.wait_for_workers(1, timeout())
        except TimeoutError:
            raise RuntimeError(
                f"the Dask cluster has had no worker for {timeout():g} s; "
                f"to wait longer, set {_TIMEOUT_SETTING}"
            ) from None
    return sorted(client.nthreads())


def free_workers(client: Client) -> list[str]:
    """Those that other jobs leave a thread on, once there are any."""
    while True:
        probes = {
            worker: client.submit(int, workers=[worker], priority=URGENT, pure=False)
            for worker in _live_workers(client)
        }
        with contextlib.suppress(TimeoutError, CancelledError):
            wait(list(probes.values()), _GRACE)
        if free := [worker for worker, probe in probes.items() if probe.status == "finished"]:
            return free


def finish(client: Client, futures: list[Future]) -> None:
    """Wait for as long as there are workers, and raise the error of a task that has failed."""
    while not all(future.done() for future in futures):
        _live_workers(client)
        with contextlib.suppress(TimeoutError, CancelledError):
            wait(futures, GLANCE)
    for future in futures:
        if future.cancelled():
            raise LostError(
                "some of the data were lost, and Dask cannot recompute them; "
                "load them in tasks rather than scattering them"
            )
        if future.status == "error":
            future.result()
