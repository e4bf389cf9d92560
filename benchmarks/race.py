"""Finds each peer's cheapest setting that reaches the target, and times the best beside us.

The search is remembered in build/searches, and wants an idle machine as much as the timing does.
The times that are reported are never remembered.
"""

import contextlib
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
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.timing import BUILD, CORES, Timing, once, seconds, steady, times

TARGET = 1e-3
_PATIENCE, _LEAST_WAIT, _LONGEST_WAIT = 10, 0.03, 4.0  # times our time, within these seconds
_MARGIN, _NOISE = 1.5, 0.002  # a solver this close to the leader, in ratio and seconds, may win
_NEXT_RUNG = 0.9  # of the leader's time: after a miss this slow, the next rung cannot win
_QUICK = 0.15  # seconds, below which a first call's page faults would show
_STRIDE = 4  # rungs of a ladder that double the iterations, or gain a digit
_SCALINGS = 1.0, 0.1, 10.0  # of a penalised intercept; the leader also tries 3 times more and less
_called = set()


class Run(NamedTuple):
    rung: int
    seconds: float
    error: float

    @property
    def has_hit(self):
        return self.error <= TARGET

    @property
    def finish(self):
        return self.seconds if self.has_hit else math.inf


def attempt(task, solver, scaling, rung):
    with warnings.catch_warnings(action="ignore"):
        elapsed, solution = once(partial(solver.fit, solver.ladder[rung], scaling))
    return Run(rung, solver.setup() + elapsed, float(task.error(*solution)))


def cheapest(run, n_rungs, limit, start=None):
    """The lowest rung's run that reaches the target, or else the last miss within about `limit`."""
    miss, hit, ceiling = Run(-1, 0.0, math.inf), None, n_rungs
    rung, step = (_STRIDE // 2, _STRIDE) if start is None else (max(start, 0), 1)
    rung = min(rung, n_rungs - 1)
    while ceiling - miss.rung > 1 and miss.seconds <= limit:
        result = run(rung)
        if result.has_hit:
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
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        _Child.warm = set()
        _Child.thread = ThreadPoolExecutor(1)  # OpenMP hangs in the thread that was forked

    @staticmethod
    def _run(index, scaling, limit, rung):
        solver = _Child.solvers[index]

        def fit(*arguments):
            signal.setitimer(signal.ITIMER_REAL, _MARGIN * limit + 0.1)
            try:
                return solver.fit(*arguments)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)

        run = partial(_Child.thread.submit, attempt, _Child.task, solver._replace(fit=fit), scaling)
        if limit < _QUICK and index not in _Child.warm:
            _Child.warm.add(index)
            run(0).result()
        return run(rung).result()


def _best_scaling(run, n_rungs, scalings, start, leader, limit):
    """The best run and its scaling. Each scaling's search starts where the last one's ended."""
    results, scalings = [], list(scalings)
    for scaling in scalings:
        limit = min(limit, _NEXT_RUNG * leader + _NOISE)
        result = cheapest(partial(run, scaling, limit), n_rungs, limit, start)
        results.append((scaling, result))
        start, leader = result.rung - result.has_hit, min(leader, result.finish)
        best = min(results, key=lambda each: (each[1].finish, each[1].error))
        if len(results) == len(_SCALINGS) and best[1].has_hit and best[1].finish == leader:
            scalings += [best[0] / 3, best[0] * 3]
    return best


def _search(task, solvers, limit):
    """Each solver's best scaling and run. A solver is left once it cannot beat the leader."""
    for solver in solvers:
        solver.setup()
        if limit < 1 and solver.name not in _called:  # a first call's imports could outlast it
            _called.add(solver.name)
            attempt(task, solver, 1.0, 0)
    child, best, leader = _Child(task, solvers), {}, math.inf
    for index, solver in enumerate(solvers):
        scalings, start = _SCALINGS if task.intercept and solver.penalises_intercept else [1], None
        if solver.follows in best:
            scaling, run = best[solver.follows]
            scalings, start = [scaling], run.rung
        _, run = best[solver.name] = _best_scaling(
            partial(child.run, index), len(solver.ladder), scalings, start, leader, limit
        )
        assert run.error > -TARGET / 5, f"{solver.name} beat our certified optimum"
        leader = min(leader, run.finish)
    child.close()
    return best


def search(task, solvers, ours):
    """The seconds that peers were given, and their best runs. It also recalls the optimum."""
    key = joblib.hash((task.fingerprint, [(each.name, each.ladder) for each in solvers], CORES))
    path = BUILD / f"searches/{key}.json"
    if not path.exists():
        limit = max(min(_PATIENCE * ours, _LONGEST_WAIT), 2 * ours, _LEAST_WAIT)
        optimum = task.optimum
        with _blas_threads(1 if sparse.issparse(task.X) else CORES):
            found = json.dumps([optimum, limit, _search(task, solvers, limit)])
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


@contextlib.contextmanager
def _blas_threads(count):
    with threadpool_limits(count, "blas"):
        yield
    time.sleep(0.1)  # its threads spin for a while, which would slow whoever is timed next


def _time(solver, scaling, run):
    """BLAS's threads slow some solvers down, so those that call it get the better of both ways."""
    fit, timings = partial(solver.fit, solver.ladder[run.rung], scaling), []
    limits = map(_blas_threads, {1, CORES}) if solver.calls_blas else [contextlib.nullcontext()]
    for limit in limits:
        with warnings.catch_warnings(action="ignore"), limit:
            timing, _ = steady(fit, warm=run.seconds < _QUICK)
        timings.append(Timing(solver.setup() + each for each in timing.runs))
    return min(timings, key=lambda timing: timing.median)


def race(task, solvers):
    ours, model = steady(task.fit, warm=True)
    limit, best = search(task, solvers, ours.median)
    assert task.error(model.coef_, model.intercept_) <= TARGET
    leader = min(run.finish for _, run in best.values())
    if math.isinf(leader):
        error, name = min((run.error, name) for name, (_, run) in best.items())
        return Result(ours, f"{name} {error:.0e} away", Timing([limit]), True)
    finals = []
    for solver in solvers:
        scaling, run = best[solver.name]
        if run.finish <= _MARGIN * leader + _NOISE:
            name = solver.name + (f", scaling {scaling:.2g}" if scaling != 1 else "")
            finals.append(Result(ours, name, _time(solver, scaling, run), False))
    return min(finals, key=lambda result: result.ratio)
