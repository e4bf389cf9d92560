"""The base of every estimator that runs on the engine, and `simulate`."""

import contextlib
import functools
import inspect
from collections.abc import Iterator
from numbers import Integral, Real
from typing import Any, ClassVar, TypeVar

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from hogwild.engine.plan import MODES
from hogwild.engine.planner import Resources


class EngineEstimator(BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "mode": [StrOptions(set(MODES))],
        "hot_features": [StrOptions({"auto"}), Interval(Integral, 0, None, closed="left")],
        "n_jobs": [Integral, None],
        "tol": [Interval(Real, 0, None, closed="left"), None],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state", np.random.Generator],
        "verbose": ["verbose"],
    }

    mode: str
    hot_features: int | str
    n_jobs: int | None
    tol: float | None
    max_iter: int
    random_state: Any
    verbose: int
    _n_workers: int | None = None  # set only while `simulate` fits

    def _store_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads parameters from each class's own signature, so those must repeat."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    @classmethod
    @functools.cache
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters
        return {name: parameters[name].default for name in cls._get_param_names()}

    def _validate_params(self) -> None:
        """Only those that were given, since checking them all takes as long as a small fit."""
        given = {
            name: value
            for name, default in self._defaults().items()
            if (value := getattr(self, name)) is not default
        }
        validate_parameter_constraints(self._parameter_constraints, given, type(self).__name__)

    def _resources(self) -> Resources:
        return Resources(self.mode, self.n_jobs, self.hot_features, self._n_workers)

    def _rng(self) -> np.random.Generator:
        return self._resources().generator(self.random_state)

    def _record_work(self, passes: float, merged_floats: int, n_terms: int) -> None:
        self.n_passes_ = passes
        self.merge_work_ = merged_floats / max(passes * n_terms, 1)

    @contextlib.contextmanager
    def _unchanged_on_error(self) -> Iterator[dict[str, Any]]:
        """A fit that fails, or is interrupted before it has a model, keeps the last one whole."""
        previous = dict(vars(self))
        try:
            yield previous
        except BaseException as error:
            has_model = getattr(self, "history_", None) is not previous.get("history_")
            if not (isinstance(error, KeyboardInterrupt) and has_model):
                self.__dict__.clear()
                self.__dict__.update(previous)
            raise


Estimator = TypeVar("Estimator", bound=EngineEstimator)


def simulate(
    estimator: Estimator, X: Any, y: Any = None, *, n_workers: int, **options: Any
) -> Estimator:
    """A copy of the estimator, fitted as `n_workers` threads would fit it.

    One thread plays them all, so the result repeats exactly. Each worker reads before the others'
    pending writes land, and unlocked writes that collide are lost. `options` go to `fit`.
    """
    copy = clone(estimator)
    copy._n_workers = n_workers
    copy.fit(X, y, **options)
    del copy._n_workers
    return copy
