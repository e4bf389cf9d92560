"""Finds each peer's cheapest setting that reaches the target, and times the best beside us.

The search reads the calling thread's CPU clock, which is never ahead of the wall's, and is
remembered in build/searches. The times that are reported are wall times, and never remembered.
"""

import json
import math
import multiprocessing
import signal
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from typing import NamedTuple

import joblib
from threadpoolctl import threadpool_limits

from benchmarks.timing import BUILD, CORES, Timing, once, seconds, steady, times

TARGET = 1e-3
_PATIENCE, _LEAST_WAIT, _LONGEST_WAIT = 10, 0.05, 5.0  # times our time, within these seconds
_MARGIN, _NOISE = 1.3, 0.005  # a solver this close to the leader, in ratio and seconds, may win
_STRIDE = 4  # rungs of a ladder that double the iterations, or gain a digit
_SCALINGS = 1.0, 0.1, 10.0  # of a penalised intercept; the leader also tries 3 times more and less


class Run(NamedTuple):
    rung: int
    seconds: float
    error: float


def attempt(task, solver, scaling, rung, clock=time.perf_counter):
    with warnings.catch_warnings(action="ignore"):
        elapsed, solution = once(partial(solver.fit, solver.ladder[rung], scaling), clock)
    return Run(rung, solver.setup() + elapsed, task.error(*solution))


def cheapest(run, n_rungs, limit, start=None):
    """The lowest rung's run that reaches the target, or else the last miss within about `limit`."""
    miss, hit, ceiling = Run(-1, 0.0, math.inf), None, n_rungs
    rung, step = (_STRIDE // 2, _STRIDE) if start is None else (max(start, 0), 1)
    rung = min(rung, n_rungs - 1)
    while ceiling - miss.rung > 1 and miss.seconds <= limit:
        result = run(rung)
        if result.error <= TARGET:
            hit, ceiling = result, rung
        elif math.isinf(result.seconds):
            ceiling = rung
        else:
            miss = result
        if ceiling == n_rungs:
            is_far = result.seconds < limit / 8
            rung = min(rung + (2 * _STRIDE if is_far else step), n_rungs - 1)
        elif miss.rung < 0:
            rung = max(ceiling - step, 0)
        else:
            rung = (miss.rung + ceiling) // 2
        step = min(2 * step, _STRIDE)
    return hit or miss


class _Child:
    """Runs peers in a forked process, which dies when a run is too long. Few can be interrupted."""

    def __init__(self, task, solvers):
        _Child.task, _Child.solvers, self._pool = task, solvers, None

    def run(self, index, scaling, limit, rung):
        self._pool = self._pool or ProcessPoolExecutor(
            1, multiprocessing.get_context("fork"), _Child._start
        )
        try:
            return self._pool.submit(_Child._run, index, scaling, limit, rung).result()
        except BrokenProcessPool:
            self.close()
            return Run(rung, math.inf, math.inf)

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None

    @staticmethod
    def _start():
        threadpool_limits(1, "blas")  # else the clock counts its spinning
        _Child.thread = ThreadPoolExecutor(1)  # OpenMP hangs in the thread that was forked

    @staticmethod
    def _run(index, scaling, limit, rung):
        solver = _Child.solvers[index]

        def fit(*arguments):
            signal.setitimer(signal.ITIMER_PROF, max(CORES, 2) * limit + 0.05)
            try:
                return solver.fit(*arguments)
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)

        arguments = _Child.task, solver._replace(fit=fit), scaling, rung, time.thread_time
        return _Child.thread.submit(attempt, *arguments).result()


def _search(task, solvers, limit):
    """Each solver's best run and its scaling. A solver is left once it cannot beat the leader."""
    for solver in solvers:
        solver.setup()
        if limit < 1:  # a first call's imports could outlast it
            attempt(task, solver, 1.0, 0)
    child, best, leader = _Child(task, solvers), {}, math.inf
    for index, solver in enumerate(solvers):
        is_scaled = task.intercept and solver.penalises_intercept
        scalings, start = list(_SCALINGS if is_scaled else [1.0]), None
        for scaling in scalings:
            run = partial(child.run, index, scaling, limit)
            result = cheapest(run, len(solver.ladder), limit, start)
            assert result.error > -TARGET / 5, f"{solver.name} beat our certified optimum"
            has_hit = result.error <= TARGET
            start = result.rung - has_hit
            rank = (0, result.seconds) if has_hit else (1, result.error)
            if solver.name not in best or rank < best[solver.name][0]:
                best[solver.name] = rank, scaling, result
            if has_hit and result.seconds < leader:
                leader = result.seconds
                limit = min(limit, _MARGIN * leader + _NOISE)
            if is_scaled and scaling == _SCALINGS[-1] and best[solver.name][0] == (0, leader):
                scalings += [best[solver.name][1] / 3, best[solver.name][1] * 3]
    child.close()
    return {name: each[1:] for name, each in best.items()}


def search(task, solvers):
    """The task's optimum, the seconds that peers were given, and their best runs."""
    key = joblib.hash((task.fingerprint, [(each.name, each.ladder) for each in solvers], CORES))
    path = BUILD / f"searches/{key}.json"
    if not path.exists():
        ours, _ = once(task.fit, time.thread_time)
        limit = max(min(_PATIENCE * ours, _LONGEST_WAIT), 2 * ours, _LEAST_WAIT)
        found = json.dumps([task.optimum, limit, _search(task, solvers, limit)])
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(found)
    task.optimum, limit, best = json.loads(path.read_text())
    return limit, {name: (scaling, Run(*run)) for name, (scaling, run) in best.items()}


class Result(NamedTuple):
    ours: Timing
    peer: str
    theirs: Timing
    timed_out: bool  # then `theirs` is the time that the peers were given

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def columns(self):
        theirs = f"none in {seconds(self.theirs.median)}" if self.timed_out else self.theirs
        return {
            "hogwild": str(self.ours),
            "fastest peer": f"{theirs}, {self.peer}",
            "ratio": "> " * self.timed_out + times(self.ratio),
        }


def _time(solver, scaling, rung):
    """BLAS's threads slow some solvers down, so those that call it get the better of both ways."""
    setup, timings = solver.setup(), []
    for n_threads in {1, CORES} if solver.calls_blas else {CORES}:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(n_threads, "blas"):
            timing, _ = steady(partial(solver.fit, solver.ladder[rung], scaling))
        timings.append(Timing(setup + each for each in timing.runs))
    return min(timings, key=lambda timing: timing.median)


def race(task, solvers):
    ours, model = steady(task.fit, warm=True)
    limit, best = search(task, solvers)
    assert task.error(model.coef_, model.intercept_) <= TARGET
    leader = min((run.seconds for _, run in best.values() if run.error <= TARGET), default=None)
    if leader is None:
        error, name = min((run.error, name) for name, (_, run) in best.items())
        return Result(ours, f"{name} {error:.0e} away", Timing([limit]), True)
    finals = []
    for solver in solvers:
        scaling, run = best[solver.name]
        if run.error <= TARGET and run.seconds <= _MARGIN * leader + _NOISE:
            name = solver.name + (f", scaling {scaling:.2g}" if scaling != 1 else "")
            finals.append(Result(ours, name, _time(solver, scaling, run.rung), False))
    return min(finals, key=lambda result: result.ratio)
