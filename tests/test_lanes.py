"""The vector intrinsics against NumPy."""

import numba
import numpy as np
import pytest

from hogwild.kernels import lanes
from hogwild.kernels.lanes import exp, load, log, store, width


@numba.njit
def apply(values, exps, logs):
    for i in range(len(values)):
        for k in range(width(values)):
            store(exps, i, k, exp(load(values, i, k)))
            store(logs, i, k, log(load(exps, i, k)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
@pytest.mark.parametrize("n_outputs", [1, 32])
def test_exp_and_log(dtype, tolerance, n_outputs):
    values = lanes.pack(np.linspace(-39, 39, 32_000).reshape(-1, n_outputs), dtype)
    exps, logs = np.empty_like(values), np.empty_like(values)
    apply(values, exps, logs)
    np.testing.assert_allclose(exps, np.exp(values.astype(float)), rtol=tolerance)
    np.testing.assert_allclose(logs, np.log(exps.astype(float)), rtol=tolerance, atol=tolerance)
