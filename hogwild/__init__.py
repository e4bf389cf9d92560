"""Lock-free parallel SGD for sparse data."""

import importlib
from typing import TYPE_CHECKING, Any

from hogwild.kernels.preload import load_openmp

if TYPE_CHECKING:
    from hogwild import bounds as bounds
    from hogwild import dask as dask
    from hogwild import engine as engine
    from hogwild.compare import compare_modes as compare_modes
    from hogwild.completion.estimator import MatrixCompletion as MatrixCompletion
    from hogwild.cuts.solver import graph_cut as graph_cut
    from hogwild.data.features.featurizer import Featurizer as Featurizer
    from hogwild.data.store import convert as convert
    from hogwild.data.store import open_store as open_store
    from hogwild.data.svmlight.reader import load_svmlight as load_svmlight
    from hogwild.data.svmlight.writer import dump_svmlight as dump_svmlight
    from hogwild.engine.estimator import simulate as simulate
    from hogwild.linear.estimators import HogwildClassifier as HogwildClassifier
    from hogwild.linear.estimators import HogwildRegressor as HogwildRegressor
    from hogwild.linear.tuning.estimators import HogwildClassifierCV as HogwildClassifierCV
    from hogwild.linear.tuning.estimators import HogwildRegressorCV as HogwildRegressorCV
    from hogwild.model_file import load_model as load_model
    from hogwild.model_file import save_model as save_model
    from hogwild.theory.report import analyze_conflicts as analyze_conflicts

__version__ = "0.1.0"
load_openmp()

# Each name loads its module on first use, so that importing the package costs nothing.
_HOMES = {
    "Featurizer": "data.features.featurizer",
    "HogwildClassifier": "linear.estimators",
    "HogwildClassifierCV": "linear.tuning.estimators",
    "HogwildRegressor": "linear.estimators",
    "HogwildRegressorCV": "linear.tuning.estimators",
    "MatrixCompletion": "completion.estimator",
    "analyze_conflicts": "theory.report",
    "compare_modes": "compare",
    "convert": "data.store",
    "dump_svmlight": "data.svmlight.writer",
    "graph_cut": "cuts.solver",
    "load_model": "model_file",
    "load_svmlight": "data.svmlight.reader",
    "open_store": "data.store",
    "save_model": "model_file",
    "simulate": "engine.estimator",
}
__all__ = [*_HOMES, "bounds"]


def __getattr__(name: str) -> Any:
    if name in ("bounds", "dask", "engine"):
        return importlib.import_module(f"hogwild.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'hogwild' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hogwild.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
