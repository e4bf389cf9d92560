"""Orders, threads, write modes and hot replicas. Nothing here knows a loss.

`step_rule` and `train` run a rule of your own on them: see docs/rules.md.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hogwild.engine.rule import step_rule as step_rule
    from hogwild.engine.training import Trained as Trained
    from hogwild.engine.training import train as train

# Loaded on first use, so that importing one module of the engine does not import them all.
_HOMES = {"step_rule": "rule", "train": "training", "Trained": "training"}
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hogwild.engine' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hogwild.engine.{_HOMES[name]}"), name)
