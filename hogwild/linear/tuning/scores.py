"""The default score: minus the loss on held-out rows.

A hinge loss says little about a rare class, and accuracy says less. So an SVM is scored by the log
loss of its margins, once they are multiplied by the one number that suits them best (Platt, 1999).
"""

import numpy as np
from scipy import optimize, special

from hogwild.engine.weights import N_GLOBALS
from hogwild.kernels import lanes
from hogwild.linear.objective import INTERCEPT_ROW, Problem
from hogwild.linear.passes import scorer
from hogwild.linear.prediction import Scorer


def held_out_loss(held: Problem, model: np.ndarray, exclusive: bool) -> float:
    """`held` weighs the held-out rows only. `exclusive` says that a row has one of many classes."""
    if held.is_regression or held.loss.has_probabilities:
        return scorer(held, model.dtype).sweep(model).loss
    table, rows = lanes.unpack(model, held.n_outputs), np.flatnonzero(held.examples.weights)
    margins = Scorer(
        held.matrix, table[N_GLOBALS:], table[INTERCEPT_ROW].astype(float), held.n_threads
    ).margins()[rows]
    labels = lanes.unpack(held.examples.targets[rows], held.n_outputs) > 0
    return _scaled_log_loss(margins, labels, held.shares[rows], exclusive)


def _scaled_log_loss(
    margins: np.ndarray, labels: np.ndarray, shares: np.ndarray, exclusive: bool
) -> float:
    doubt = 1 / (len(labels) + 2)  # in the labels, so that the factor is finite with no errors
    labels = (1 - doubt) * labels + doubt / (labels.shape[1] if exclusive else 2)
    agreement = shares @ (labels * margins).sum(axis=1)

    def loss(factor: float) -> float:
        scaled = factor * margins
        totals = special.logsumexp(scaled, 1) if exclusive else np.logaddexp(0, scaled).sum(axis=1)
        return shares @ totals - factor * agreement

    unit = 1 / (np.abs(margins).mean() or 1.0)
    found = optimize.minimize_scalar(
        lambda power: loss(unit * np.exp(power)), bounds=(-5, 5), options={"xatol": 0.02}
    )
    return float(found.fun)
