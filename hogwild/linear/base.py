"""The part of `fit` that the classifier and the regressor share."""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions

from hogwild.data import targets, validation
from hogwild.data.matrix import Matrix
from hogwild.data.targets import Targets
from hogwild.engine import planner
from hogwild.engine.loop import Loop
from hogwild.engine.progress import Check, Progress, warn_unfinished
from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import host, lanes
from hogwild.linear.coefficients import Coefficients
from hogwild.linear.losses.base import Loss
from hogwild.linear.objective import INTERCEPT_ROW, Examples, Problem
from hogwild.linear.predictor import LinearPredictor
from hogwild.linear.solvers import choice
from hogwild.linear.solvers.base import LinearSolver
from hogwild.linear.solvers.sgd import Schedule


class Prepared(NamedTuple):
    """The user's data, validated, encoded and planned for."""

    layout: planner.Layout
    features: np.ndarray | None  # the feature in each of the layout's columns, if they differ
    encoded: Targets
    offset: float  # that was taken out of the targets
    total_weight: float  # before the weights were scaled to a mean of 1
    held: np.ndarray | None  # the weights of the rows that judge early stopping


class LinearModel(LinearPredictor):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **LinearPredictor._parameter_constraints,
        "penalty": [StrOptions({"l2", "l1", "elasticnet"}), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "C": [Interval(Real, 0, None, closed="right"), None],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "fit_intercept": ["boolean"],
        "solver": [StrOptions(set(choice.SOLVERS))],
        "learning_rate": [StrOptions({"constant", "optimal", "decay"})],
        "eta0": [Interval(Real, 0, None, closed="neither"), None],
        "average": ["boolean"],
        "sampling": [StrOptions({"without_replacement", "with_replacement"})],
        "warm_start": ["boolean"],
        "early_stopping": ["boolean"],
        "validation_fraction": [Interval(Real, 0, 1, closed="neither")],
        "n_iter_no_change": [Interval(Integral, 1, None, closed="left")],
        "callback": [callable, None],
    }

    loss: str
    penalty: str | None
    alpha: float
    C: float | None
    l1_ratio: float
    fit_intercept: bool
    solver: str
    learning_rate: str
    eta0: float | None
    average: bool
    sampling: str
    warm_start: bool
    early_stopping: bool
    validation_fraction: float
    n_iter_no_change: int
    callback: Callable[[Any, Check], bool | None] | None

    def _loss(self, n_outputs: int) -> Loss:
        raise NotImplementedError

    def _targets(self, y: Any, weights: np.ndarray, n_rows: int) -> tuple[Targets, float]:
        """The targets for `fit`, and a constant that was taken out of them."""
        raise NotImplementedError

    def _batch_targets(
        self, y: Any, weights: np.ndarray, n_rows: int, offset: float = 0.0
    ) -> Targets:
        """The targets of some of the rows, when the classes and the offset are already known."""
        raise NotImplementedError

    def _n_outputs(self) -> int:
        return 1

    def _alpha(self, total_weight: float) -> float:
        return self.alpha if self.C is None else 1 / (self.C * (total_weight or 1))

    def _problem(self, matrix: Matrix, encoded: Targets, total_weight: float = 0.0) -> Problem:
        """`total_weight` is the sum of all the user's weights, if `encoded` has other ones."""
        ratio = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        total = encoded.total_weight
        alpha = float(self._alpha(total_weight or total)) if self.penalty else 0.0
        examples = Examples(
            matrix,
            validation.read_only(encoded.values),
            validation.read_only(encoded.weights),
            1 / float(total or 1),
            self._loss(encoded.n_outputs),
        )
        return Problem(
            examples,
            encoded.n_outputs,
            float(alpha * ratio),
            float(alpha * (1 - ratio)),
            bool(self.fit_intercept),
            self._resources().real_threads,
            matrix.n_rows,
            encoded.prior,
            self.mode,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Minimise the objective to within `tol`.

        X is a SciPy sparse matrix, an array, a DataFrame or a store. After Ctrl-C the estimator
        holds the best model so far; after an error it is as it was.
        """
        self._validate_params()
        progress, rng = Progress(self.verbose), self._rng()
        with self._unchanged_on_error() as previous, host.one_blas_thread():
            data = self._prepare(X, y, sample_weight, rng)
            problem = self._problem(data.layout.matrix, data.encoded, data.total_weight)
            start = self._starting_point(previous, problem, data.features, data.offset)
            solver = choice.choose(self._request(), problem, data.layout, rng, start)
            if data.held is not None:
                judge = self._problem(data.layout.matrix, data.encoded._replace(weights=data.held))
                solver = choice.with_held_out(solver, judge)
            self._solve(solver, progress, data.features, data.offset)
        return self

    def _prepare(self, X: Any, y: Any, sample_weight: Any, rng: np.random.Generator) -> Prepared:
        matrix, features = self._read(X, reset=True, training=True)
        weights = targets.sample_weights(sample_weight, matrix.n_rows)
        if len(weights) and not weights.any():
            raise ValueError(
                "Sample weights must contain at least one non-zero number; all are zero"
            )
        encoded, offset = self._targets(y, weights, matrix.n_rows)
        held = None
        if self.early_stopping:
            kept, held = targets.hold_out(encoded, self.validation_fraction, rng)
            encoded = encoded._replace(weights=kept)
        total_weight = encoded.total_weight
        if len(encoded.weights):  # a mean of 1 keeps SGD's steps apart from their scale
            encoded = encoded._replace(weights=encoded.weights / encoded.weights.mean())

        resources = self._resources()
        if self.solver == "gd":
            resources = replace(resources, hot_features=0)
        layout = planner.arrange(
            matrix, encoded.weights, resources, encoded.width, ordered=features is not None
        )
        if layout.origin is not None:
            features = layout.origin if features is None else features[layout.origin]
        return Prepared(layout, features, encoded, offset, total_weight, held)

    def _starting_point(
        self, previous: dict[str, Any], problem: Problem, features: np.ndarray | None, offset: float
    ) -> np.ndarray | None:
        if not self.warm_start or "_coefficients" not in previous:
            return None
        coefficients = previous["_coefficients"]
        expected = self.n_features_in_, problem.n_outputs
        if coefficients.shape != expected or not np.array_equal(
            previous.get("classes_", 0), getattr(self, "classes_", 0)
        ):
            raise ValueError(
                "warm_start needs the same features and classes as the model it starts from"
            )
        table = problem.new_table(np.float64)
        unpacked = lanes.unpack(table, problem.n_outputs)
        unpacked[N_GLOBALS:] = coefficients.take(features)
        unpacked[INTERCEPT_ROW] = (previous["intercept_"] - offset) * self.fit_intercept
        return table

    def _request(self) -> choice.Request:
        """Options about epochs ask for a stochastic solver."""
        stochastic = self.tol is None or self.early_stopping
        return choice.Request(
            "sdca" if self.solver == "auto" and stochastic else self.solver,
            self.tol,
            self.max_iter,
            Schedule(self.learning_rate, self.eta0, self.average, self.sampling),
            wants_sharing=self.mode in ("atomic", "locked") or self.hot_features != "auto",
        )

    def _solve(
        self, solver: LinearSolver, progress: Progress, features: np.ndarray | None, offset: float
    ) -> None:
        def report(check: Check) -> bool | None:
            self._adopt(solver, loop, features, offset)
            return self.callback and self.callback(self, check)

        loop = Loop(
            solver,
            progress,
            self.tol,
            self.max_iter,
            patience=self.n_iter_no_change if self.early_stopping else None,
            callback=report if self.callback else None,
        )
        try:
            finished = loop.run()
        except KeyboardInterrupt:
            if loop.n_iter:
                self._adopt(solver, loop, features, offset)
            raise
        self._adopt(solver, loop, features, offset)
        if not finished:
            textbook = self.solver_ in ("sgd", "gd")
            advice = "Raise max_iter, or use solver='auto'." if textbook else "Raise max_iter."
            if solver.is_stuck:
                advice = "Rounding allows no further step. A larger L2 penalty would help."
            warn_unfinished(self.n_iter_, self.gap_, self.tol or 0.0, advice, stacklevel=3)

    def _hold(
        self, model: np.ndarray, n_outputs: int, features: np.ndarray | None, offset: float
    ) -> None:
        table = lanes.unpack(model, n_outputs)
        self._coefficients = Coefficients.of(self.n_features_in_, features, table[N_GLOBALS:])
        self.intercept_ = table[INTERCEPT_ROW].astype(float) + offset

    def _adopt(
        self, solver: LinearSolver, loop: Loop, features: np.ndarray | None, offset: float
    ) -> None:
        self._hold(loop.model, solver.problem.n_outputs, features, offset)
        if solver.problem.loss.couples_outputs:  # only their differences are determined
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_, self.objective_, self.gap_ = loop.n_iter, loop.objective, loop.gap
        self.history_, self.plan_ = loop.progress.history, solver.plan
        self.solver_ = solver.name
        self.n_samples_seen_ = solver.problem.n_rows
        self._record_work(*solver.work, self.n_samples_seen_)
        self.__dict__.pop("stream_", None)
