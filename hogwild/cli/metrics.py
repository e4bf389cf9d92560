"""How good predictions are, summed a batch at a time so that memory does not follow the rows."""

import functools
import itertools
from typing import Any

import numpy as np
from scipy import special

_UNKNOWN = -1
_BIN_BITS = 20  # of a float32 margin, for AUC: its sign, its exponent and three digits


def for_model(model: Any) -> "Regression | OneClass | ManyLabels":
    if not hasattr(model, "classes_"):
        return Regression()
    return ManyLabels(model) if model.multilabel_ else OneClass(model)


class Regression:
    def __init__(self) -> None:
        self.origin: float | None = None  # near the labels, so that their squares keep precision
        self.sums = np.zeros(5)

    def add(self, predicted: np.ndarray, y: Any, weights: np.ndarray) -> None:
        if predicted.ndim > 1:
            return
        y = np.asarray(y, float)
        self.origin = y[0] if self.origin is None else self.origin
        errors, offsets = y - predicted, y - self.origin
        terms = np.ones(len(y)), errors**2, abs(errors), offsets, offsets**2
        self.sums += [weights @ term for term in terms]

    def report(self) -> dict[str, Any]:
        if not self.sums[0]:
            return {}
        _, square, absolute, mean, mean_square = (self.sums / self.sums[0]).tolist()
        variance = mean_square - mean**2
        r2 = 1 - square / variance if variance > 0 else float("nan")
        return {"rmse": square**0.5, "mae": absolute, "r2": r2}


class _Classes:
    def __init__(self, model: Any) -> None:
        self.model, classes = model, model.classes_.tolist()
        self.unknown: set[Any] = set()
        known = {label: place for place, label in enumerate(classes)}
        known = {_truth(label): place for label, place in known.items()} | known

        @functools.cache
        def place(label: Any) -> int:
            """A table's labels are strings, whatever type the classes have."""
            for spelling in label, str(label).removesuffix(".0"), _truth(label), _number(label):
                if spelling in known:
                    return known[spelling]
            self.unknown.add(label)
            return _UNKNOWN

        self.place = place

    def places(self, labels: Any) -> np.ndarray:
        return np.fromiter(map(self.place, labels), np.intp)


def _truth(label: Any) -> Any:
    """pandas writes True, spreadsheets TRUE, and JSON true."""
    return word if (word := str(label).lower()) in ("true", "false") else label


def _number(label: Any) -> Any:
    """That which a string spells."""
    for kind in int, float:
        try:
            return kind(label) if isinstance(label, str) else None
        except ValueError:
            continue
    return None


class OneClass(_Classes):
    """A label that training never saw is an error for accuracy and F1, and counts for no other."""

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.hits, self.guessed, self.true = np.zeros((3, len(model.classes_)))
        self.loss, self.bins = 0.0, np.zeros((2, 1 << _BIN_BITS))

    def add(self, margins: np.ndarray, y: Any, weights: np.ndarray) -> None:
        truth, guess, n_classes = self.places(y.tolist()), winners(margins), len(self.hits)
        self.guessed += np.bincount(guess, weights, n_classes)
        self.hits += np.bincount(guess, weights * (guess == truth), n_classes)
        if self.unknown:
            margins, truth, weights = (each[truth >= 0] for each in (margins, truth, weights))
        self.true += np.bincount(truth, weights, n_classes)
        if hasattr(self.model, "predict_proba"):
            self.loss -= weights @ log_chances(self.model, margins)[np.arange(len(truth)), truth]
        if n_classes == 2:
            # As integers, floats of one sign are in order.
            bits = (margins[:, 0] - self.model.intercept_[0]).astype(np.float32).view(np.uint32)
            ranks = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31)) >> 32 - _BIN_BITS
            np.add.at(self.bins.ravel(), truth << _BIN_BITS | ranks, weights)

    def report(self) -> dict[str, Any]:
        if not self.guessed.any():
            return {}
        facts = {"accuracy": self.hits.sum() / self.guessed.sum()}
        if len(self.hits) > 2:
            sizes = self.true + self.guessed
            scores = 2 * self.hits[sizes > 0] / sizes[sizes > 0]
            facts["macro_f1"] = scores.sum() / (len(scores) + len(self.unknown))
        elif self.true.all():
            negatives, positives = self.bins
            facts["auc"] = positives @ (negatives.cumsum() - negatives / 2) / self.true.prod()
        if hasattr(self.model, "predict_proba") and self.true.any():
            facts["log_loss"] = self.loss / self.true.sum()
        return facts | ({"unseen_labels": len(self.unknown)} if self.unknown else {})


class ManyLabels(_Classes):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self.hits, self.sizes = np.zeros((2, len(model.classes_)))
        self.n_unknown = self.exact = self.weight = 0.0

    def add(self, margins: np.ndarray, y: Any, weights: np.ndarray) -> None:
        places = self.places(itertools.chain.from_iterable(y))
        rows = np.repeat(np.arange(len(y)), list(map(len, y)))
        truth = np.zeros((len(y), len(self.hits) + 1), bool)  # the last column is _UNKNOWN
        truth[rows, places] = True
        truth, strange, chosen = truth[:, :-1], truth[:, -1], margins > 0
        self.hits += weights @ (truth & chosen)
        self.sizes += weights @ truth + weights @ chosen
        self.n_unknown += weights[rows[places == _UNKNOWN]].sum()
        self.exact += weights @ ((truth == chosen).all(axis=1) & ~strange)
        self.weight += weights.sum()

    def report(self) -> dict[str, Any]:
        if not self.weight:
            return {}
        scores = 2 * self.hits[self.sizes > 0] / self.sizes[self.sizes > 0]
        return {
            "micro_f1": 2 * self.hits.sum() / (self.sizes.sum() + self.n_unknown or 1),
            "macro_f1": scores.sum() / (len(scores) + len(self.unknown) or 1),
            "accuracy": self.exact / self.weight,
        }


def winners(margins: np.ndarray) -> np.ndarray:
    return (margins[:, 0] > 0).astype(np.intp) if margins.shape[1] == 1 else margins.argmax(axis=1)


def log_chances(model: Any, margins: np.ndarray) -> np.ndarray:
    if model.multilabel_:
        return special.log_expit(margins)
    if margins.shape[1] == 1:
        return special.log_expit(margins * [-1, 1])
    return special.log_softmax(margins, axis=1)
