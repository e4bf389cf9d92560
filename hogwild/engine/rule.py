"""A user's step rule, and the kernels that run it.

The rule sees only a copy `x` of its term's weights, and fills in their change `dx`. It cannot reach
a coordinate that the term does not list. So locks, replicas, renumbering and simulation are right
for any rule, and none needs to know of them.
"""

import collections
import functools
import inspect
from typing import Any, NamedTuple

import numpy as np

from hogwild.data import validation
from hogwild.data.matrix import FAR, NEAR, NEXT, Matrix
from hogwild.engine.order import Order
from hogwild.engine.weights import Weights
from hogwild.kernels import checked
from hogwild.kernels.intrinsics import prefetch
from hogwild.kernels.jit import compiled, inlined
from hogwild.kernels.lanes import load, store, width

NO_TERM = -1
_STEP = "step(self, term, epoch, x, dx)"
_FIELD_TYPES = {np.dtype(code) for code in "?bBhHiIlLqQfd"}


def step_rule(cls: type | None = None, *, boundscheck: bool = True) -> Any:
    """Make a class with annotated fields and a method `step(self, term, epoch, x, dx)` a rule.

    `x[i]` is the term's i-th coordinate, and `step` leaves its change in `dx[i]`, which starts at
    0. It returns the term's loss at `x`. `epoch` counts from 0, in fractions. Numba compiles every
    method. Without `boundscheck` they are faster, but a wrong index can crash the process.
    """
    if cls is None:
        return functools.partial(step_rule, boundscheck=boundscheck)
    bases = [base for base in reversed(cls.__mro__) if base.__module__ != "builtins"]
    members = {name: member for base in bases for name, member in vars(base).items()}
    methods: dict[str, Any] = {
        name: member for name, member in members.items() if inspect.isfunction(member)
    }
    if issubclass(cls, tuple) or "__init__" in methods:
        raise TypeError(f"{cls.__name__} must be a plain class with annotated fields, no __init__")
    if "step" not in methods or len(inspect.signature(methods["step"]).parameters) != 5:
        raise TypeError(f"{cls.__name__} needs a method {_STEP}")
    fields = list({name: None for base in bases for name in inspect.get_annotations(base)})
    defaults = {name: members[name] for name in fields if name in members}
    if list(defaults) != fields[len(fields) - len(defaults) :]:
        raise TypeError(f"{cls.__name__}'s fields with defaults must come last")
    if not fields:  # Numba cannot call the method of an empty tuple
        fields, defaults = ["unused"], {"unused": 0}
    make: Any = collections.namedtuple
    rule = make(cls.__name__, fields, defaults=defaults.values(), module=cls.__module__)
    rule.__doc__, rule._is_step_rule = cls.__doc__, True
    return checked.with_methods(rule, methods, boundscheck)


def frozen(rule: Any) -> Any:
    """The rule with read-only fields: threads share them, and an undo would not restore them."""
    if isinstance(rule, type) or not hasattr(rule, "_is_step_rule"):
        raise TypeError(f"rule must be an instance of a class marked @step_rule, not {rule!r}")
    fields = {}
    for name, value in rule._asdict().items():
        if not isinstance(value, np.ndarray | np.generic | int | float):
            kind = type(value).__name__
            raise TypeError(f"the field {name} must be a number or a NumPy array, not {kind}")
        array = np.asarray(value)
        if array.dtype not in _FIELD_TYPES:
            raise TypeError(f"the field {name} has dtype {array.dtype}, which Numba cannot take")
        fields[name] = validation.read_only(array) if array.ndim else array[()]
    return rule._replace(**fields)


@compiled
class Adapter(NamedTuple):
    """A user's rule as the engine's `Rule`. Scratch holds `x`, and `dx` after it."""

    rule: Any
    terms: Matrix  # each term's coordinates, in the rule's order
    ascending: Matrix  # the same for locks and simulation: sorted, and each once
    failed: np.ndarray  # a term whose step raised, or NO_TERM

    def footprint(self) -> Matrix:
        return self.ascending

    def look_ahead(self, order: Order, position: int, weights: Weights) -> None:
        prefetch(self.terms.indptr, order.term_at(position + FAR))
        self.terms.prefetch_row(order.term_at(position + NEAR))
        self.terms.prefetch_weights(order.term_at(position + NEXT), weights, None)

    def step(self, term: int, tick: int, weights: Weights, scratch: np.ndarray) -> bool:
        self.gather(term, weights, scratch)
        self.loss(term, tick / (len(self.terms.indptr) - 1), scratch)
        return self.failed[0] == NO_TERM

    def write(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        n = self.terms.n_touched(term)
        for i in range(n):
            coordinate = self.terms.touched(term, i)
            for k in range(width(scratch)):
                weights.increase(coordinate, k, load(scratch, n + i, k))

    def gather(self, term: int, weights: Weights, scratch: np.ndarray) -> None:
        for i in range(self.terms.n_touched(term)):
            coordinate = self.terms.touched(term, i)
            for k in range(width(scratch)):
                store(scratch, i, k, weights.get(coordinate, k))

    def loss(self, term: int, epoch: float, scratch: np.ndarray) -> float:
        """Call the rule. An exception must not escape, or its thread would keep its locks."""
        n = self.terms.n_touched(term)
        for i in range(n):
            for k in range(width(scratch)):
                store(scratch, n + i, k, 0.0)
        try:
            return float(self.rule.step(term, epoch, scratch[:n], scratch[n : 2 * n]))
        except Exception:
            self.failed[0] = term
        return 0.0


@compiled
class Survey(NamedTuple):
    """Calls the rule on some terms, and writes nothing."""

    adapter: Adapter
    weights: Weights
    order: Order
    epoch: float
    scratch: np.ndarray
    losses: np.ndarray
    contractions: np.ndarray  # the share of each step that a second one would not repeat, or empty

    def work(self, thread: int, start: int, stop: int) -> None:
        adapter, scratch = self.adapter, self.scratch[thread]
        for position in range(start, stop):
            term = self.order.term_at(position)
            adapter.look_ahead(self.order, position, self.weights)
            adapter.gather(term, self.weights, scratch)
            self.losses[position] = adapter.loss(term, self.epoch, scratch)
            if len(self.contractions):
                n = adapter.terms.n_touched(term)
                _take_step(scratch, n)
                adapter.loss(term, self.epoch, scratch)
                self.contractions[position] = _unrepeated(scratch, n)


@inlined
def _take_step(scratch: np.ndarray, n: int) -> None:
    """Add `dx` to `x`, and keep a copy of it after both."""
    for i in range(n):
        for k in range(width(scratch)):
            store(scratch, i, k, load(scratch, i, k) + load(scratch, n + i, k))
            store(scratch, 2 * n + i, k, load(scratch, n + i, k))


@inlined
def _unrepeated(scratch: np.ndarray, n: int) -> float:
    repeated = whole = 0.0
    for i in range(n):
        for k in range(width(scratch)):
            first = load(scratch, 2 * n + i, k)
            repeated += first * load(scratch, n + i, k)
            whole += first * first
    return 1 - repeated / whole if whole else 0.0
