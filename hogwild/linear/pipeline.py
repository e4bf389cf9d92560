"""The pipeline that a model file holds."""

from collections.abc import Callable
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.utils.metaestimators import available_if

from hogwild.linear.predictor import LinearPredictor


def _direct(name: str) -> Callable[..., Any]:
    """A method that hands the features over unchecked, as checks cost more than one row does."""

    def method(self: Any, X: Any, **params: Any) -> Any:
        first, last = self.steps[0][1], self.steps[-1][1]
        is_ours = hasattr(first, "_as_matrix") and isinstance(last, LinearPredictor)
        if is_ours and len(self.steps) == 2 and not params:
            return getattr(last, name)(first._as_matrix(X))
        return getattr(Pipeline, name)(self, X, **params)

    method.__name__, method.__doc__ = name, getattr(Pipeline, name).__doc__
    return available_if(lambda self: hasattr(self.steps[-1][1], name))(method)


class ServingPipeline(Pipeline):
    """scikit-learn's `Pipeline`, but quicker for a `Featurizer` and a linear model."""

    predict = _direct("predict")
    predict_proba = _direct("predict_proba")
    decision_function = _direct("decision_function")
