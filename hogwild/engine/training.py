"""`train`: a user's step rule on the planner, the engine and the outer loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hogwild.data import columns, validation
from hogwild.data.matrix import Matrix
from hogwild.engine import order, planner
from hogwild.engine.costs import Workload
from hogwild.engine.engine import Engine, new_table
from hogwild.engine.loop import Loop, Reading, Solver
from hogwild.engine.order import Order
from hogwild.engine.plan import Plan
from hogwild.engine.planner import Resources
from hogwild.engine.progress import Check, Progress
from hogwild.engine.rule import NO_TERM, Adapter, Survey, frozen
from hogwild.engine.terms import as_terms
from hogwild.engine.weights import N_GLOBALS, plain
from hogwild.kernels import lanes, threads
from hogwild.kernels.checked import CompileError

_SURVEYED_TERMS = 1000  # after each epoch: its cost against the chance of missing harm
_HARMFUL_RISE = 0.05  # over the first loss; less would take a sound run's noise for harm
_PATIENCE = 3  # epochs without a gain of `tol`: time against stopping on a plateau


@dataclass(frozen=True)
class Trained:
    """
    Attributes:
        weights: The array that was given to `train`.
        loss: The mean of what `step` returns at those weights.
        n_iter: Epochs run.
        history: The checks, whose `objective` is that mean.
        plan: The threads and replicas, as they stood at the end.
    """

    weights: np.ndarray
    loss: float
    n_iter: int
    history: list[Check]
    plan: Plan


def train(
    rule: Any,
    terms: Any,
    weights: np.ndarray,
    *,
    max_iter: int = 10,
    tol: float | None = None,
    mode: str = "hogwild",
    n_jobs: int | None = None,
    hot_features: int | str = "auto",
    n_workers: int | None = None,
    random_state: Any = None,
    callback: Callable[[Check], bool | None] | None = None,
    verbose: int = 0,
) -> Trained:
    """Apply a `step_rule` to every term in each epoch, in random order. `weights` change in place.

    `weights` has a number or a vector for each coordinate. `terms` says which coordinates each term
    touches: a row of integers, or a row of a CSR matrix. With `tol`, training stops once the loss
    no longer falls by that share. `n_workers` simulates so many threads. After Ctrl-C the weights
    are the latest; after an error they are as they were.
    """
    _validate(weights, max_iter)
    rule, matrix = frozen(rule), as_terms(terms, len(weights))
    resources = Resources(mode, n_jobs, hot_features, n_workers)
    solver = _RuleSolver(rule, matrix, weights, resources, resources.generator(random_state))
    patience = None if tol is None else _PATIENCE
    loop = Loop(solver, Progress(verbose), None, max_iter, patience, tol or 0.0, 0, callback)
    try:
        loop.run()
    except KeyboardInterrupt:
        weights[solver.origin] = solver.model[N_GLOBALS:]
        raise
    weights[solver.origin] = loop.model[N_GLOBALS:]
    return Trained(weights, loop.objective, loop.n_iter, loop.progress.history, solver.engine.plan)


def _validate(weights: Any, max_iter: Any) -> None:
    if not (
        isinstance(weights, np.ndarray)
        and weights.dtype in (np.float32, np.float64)
        and weights.ndim in (1, 2)
        and weights.size
        and weights.flags.writeable
    ):
        raise ValueError(
            "weights must be a writable float32 or float64 array, "
            "of shape (coordinates,) or (coordinates, width)"
        )
    if not np.isfinite(weights).all():
        raise ValueError("weights contain NaN or infinity")
    if not (isinstance(max_iter, int | np.integer) and max_iter >= 1):
        raise ValueError(f"max_iter must be a positive integer, not {max_iter!r}")


class _RuleSolver(Solver):
    def __init__(
        self,
        rule: Any,
        terms: Matrix,
        weights: np.ndarray,
        resources: Resources,
        rng: np.random.Generator,
    ) -> None:
        self._rng, self._n_threads, self._epochs = rng, resources.real_threads, 0
        width = math.ceil(weights[0].size / lanes.LANES)
        self._term_cost = terms.row_cost * width
        share = columns.count(terms, self._n_threads) / terms.n_rows
        work = Workload(terms.n_rows, self._term_cost, share, weights[0].size)
        plan = planner.plan_for(work, resources)
        ranking = planner.hot_first(share, plan.n_hot)
        self.origin: Any = slice(None) if ranking is None else ranking
        if ranking is not None:
            terms = columns.renumbered(terms, ranking, self._n_threads)
        self._share = share[self.origin]
        ascending = terms
        if plan.simulated or plan.mode == "locked":
            ascending = validation.as_matrix(terms, self._n_threads, sort=True)
        self._adapter = Adapter(rule, terms, ascending, np.array([NO_TERM]))

        table = new_table(len(weights), weights.shape[1:], weights.dtype)
        table[N_GLOBALS:] = weights[self.origin]
        self._scratch_rows = 3 * int(np.diff(terms.indptr).max())  # `x`, `dx` and a survey's copy
        self.engine = Engine(plan, table, self._scratch_rows)
        self._sample = order.sample(terms.n_rows, _SURVEYED_TERMS, rng)
        self._first_loss = self._first_survey()

    @property
    def model(self) -> np.ndarray:  # type: ignore[override]
        return self.engine.table

    def epoch(self) -> bool:
        """A harmful epoch is repeated at once, so that a schedule over `max_iter` runs whole."""
        saved, plan = self.model.copy(), self.engine.plan
        while not self._try_epoch():
            self.engine = self.engine.replanned(self.engine.plan.backed_off())
            self.model[:] = saved
        if self._epochs == 0 and self._is_harmful(self._loss):
            # One thread raised the loss too, as steps do from a trained start: the plan is sound.
            self._first_loss, back_offs = self._loss, self.engine.plan.back_offs
            self.engine = self.engine.replanned(replace(plan, back_offs=back_offs))
        self._epochs += 1
        return True

    def _try_epoch(self) -> bool:
        engine, n_terms = self.engine, self._adapter.terms.n_rows
        if engine.plan.n_hot:
            self._damp_merges()
        engine.ticks = self._epochs * n_terms
        engine.run(self._adapter, order.shuffled(n_terms, self._rng), self._term_cost)
        self._raise_what_failed()
        self._loss = float(self._survey(self._sample).losses.mean())
        is_finite = math.isfinite(self._loss) and np.isfinite(self.model).all()
        if engine.plan.n_threads > 1 and (not is_finite or self._is_harmful(self._loss)):
            return False
        if not is_finite:
            raise ValueError(
                f"{self._name} diverged in epoch {self._epochs + 1}: "
                "its loss or weights are no longer finite. Take smaller steps"
            )
        return True

    def _is_harmful(self, loss: float) -> bool:
        return loss > self._first_loss + _HARMFUL_RISE * abs(self._first_loss)

    def check(self) -> Reading:
        loss = float(self._survey(order.in_sequence(self._adapter.terms.n_rows)).losses.mean())
        return Reading(loss, held_out=loss)

    def _damp_merges(self) -> None:
        """Replicas that correct the same error would, added up, correct it many times over."""
        contraction = self._survey(self._sample, contractions=True).contractions.mean()
        hot = self._share[: self.engine.plan.n_hot]
        each = np.clip(np.nan_to_num(contraction, nan=1.0), 0, 1) / self._adapter.terms.row_length
        rates = self.engine.plan.damping * each * hot * columns.crowding(hot)
        self.engine.damp_merges(np.concatenate([np.zeros(N_GLOBALS), rates]))

    def _survey(self, terms: Order, contractions: bool = False) -> Survey:
        rows = self._scratch_rows + lanes.CACHE_LINE  # with a gap between threads
        survey = Survey(
            self._adapter,
            plain(self.model, N_GLOBALS),
            terms,
            float(self._epochs),
            np.zeros((self._n_threads, rows, *self.model.shape[1:]), self.model.dtype),
            np.empty(terms.length),
            np.empty(terms.length if contractions else 0),
        )
        threads.run(survey, terms.length, self._n_threads, terms.length * self._term_cost)
        self._raise_what_failed()
        return survey

    def _first_survey(self) -> float:
        """Plain Python goes first, as its errors are far easier to read than the compiler's."""
        returned = self._step_in_python(0)
        if returned is None or np.ndim(returned):
            raise TypeError(f"{self._name} must return the term's loss, not {returned!r}")
        try:
            return float(self._survey(self._sample).losses.mean())
        except (CompileError, RuntimeError) as error:
            if self._adapter.failed[0] != NO_TERM:
                raise
            raise TypeError(
                f"Numba could not compile {self._name}; its reason is above. A rule may loop, use "
                "`math`, index arrays and call its own methods. It may not make new arrays, as "
                "`x[0] * x[1]` does with vectors, nor write to its fields"
            ) from error

    def _raise_what_failed(self) -> None:
        """Kernels lose their exceptions. Python repeats the step, and so shows the line."""
        if (term := int(self._adapter.failed[0])) != NO_TERM:
            self._step_in_python(term)
            raise RuntimeError(f"{self._name} raised an exception on term {term}")

    def _step_in_python(self, term: int) -> Any:
        terms = self._adapter.terms
        coordinates = validation.to_scipy(terms).indices[slice(*terms.indptr[term : term + 2])]
        x = self.model[N_GLOBALS:][coordinates]
        try:
            with np.errstate(all="ignore"):
                return self._adapter.rule.step(term, float(self._epochs), x, np.zeros_like(x))
        except OverflowError:  # compiled code carries on with infinity
            return math.inf
        except Exception as error:
            error.add_note(f"in {self._name}, on term {term}")
            raise

    @property
    def _name(self) -> str:
        return f"{type(self._adapter.rule).__qualname__}.step"
