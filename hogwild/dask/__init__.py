"""Estimators for Dask arrays of CSR blocks. Needs the `dask` extra and a `distributed.Client`."""

from hogwild.dask.estimators import DaskHogwildClassifier, DaskHogwildRegressor

__all__ = ["DaskHogwildClassifier", "DaskHogwildRegressor"]
