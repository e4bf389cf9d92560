"""Model files for the commands: a linear model, with the featurizer of its table if it has one."""

import copy
from typing import Any

from sklearn.pipeline import Pipeline, make_pipeline

from hogwild.linear.base import LinearModel
from hogwild.model_file import load_model, save_model


def load(path: str) -> tuple[Any, Any]:
    """The featurizer or None, and the estimator."""
    saved = load_model(path)
    *before, model = [step for _, step in saved.steps] if isinstance(saved, Pipeline) else [saved]
    is_featurizer = [hasattr(step, "layout_") for step in before]
    if not hasattr(model, "predict") or is_featurizer not in ([], [True]):
        raise ValueError(f"{path} must hold an estimator, alone or after one fitted Featurizer")
    if isinstance(model, LinearModel):
        model.__dict__.pop("feature_names_in_", None)  # svmlight columns have numbers only
    return before[0] if before else None, model


def save(featurizer: Any, model: Any, path: str) -> None:
    saved = copy.copy(model).set_params(verbose=0, warm_start=False)
    if hasattr(saved, "classes_"):
        saved.sparse_output_ = False  # in Python, sparse output is for those who fit sparse labels
    save_model(saved if featurizer is None else make_pipeline(featurizer, saved), path)
