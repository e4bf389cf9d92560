"""The search for alpha. Places are positions in a grid of alphas, and higher scores are better.

Scouts, which are one split unless splits are small, find their peak in long strides. Then all
splits climb from there.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from hogwild.linear.tuning.grid import Grid

_SCOUTED_ROWS = 2000  # held out: on fewer, the scouts' peak is often far from the true one
_STRIDE = 2
_FLAT = 1e-3  # of a score: a gain that is not worth another fit
_CLEAR = 0.02  # of a score: once scores differ by this, one stride that gains nothing ends scouting
_BLIND_STRIDES = 3  # and until then, so many do

Score = Callable[[int], float]


class Split(NamedTuple):
    fit: Callable[[float], np.ndarray]  # the model of the training rows at an alpha
    minus_loss: Callable[[np.ndarray], float]  # of a model, on the held-out rows
    scoring: Callable[[np.ndarray], float] | None  # the user's own score
    n_held_out: int


class Result(NamedTuple):
    alpha: float
    alphas: np.ndarray
    scores: np.ndarray  # shape (alphas, splits)


def search(splits: Sequence[Split], grid: Grid, on_fit: Callable[[], object]) -> Result:
    alphas = grid.alphas
    # The last splits of a time series train on the most rows.
    scouts = range(len(splits))[-math.ceil(_SCOUTED_ROWS / splits[-1].n_held_out) :]

    @functools.cache
    def measure(split: int, place: int) -> tuple[float, float]:
        fit, minus_loss, scoring, _ = splits[split]
        model = fit(float(alphas[place]))
        default = minus_loss(model)
        on_fit()
        return default, float(scoring(model)) if scoring else default

    def scores(place: int) -> list[float]:
        return [measure(split, place)[1] for split in range(len(splits))]

    def mean(place: int) -> float:
        total = float(np.mean(scores(place)))
        return -math.inf if math.isnan(total) else total

    def scouted(place: int) -> float:
        """By the loss, since a score such as F1 can be flat for decades."""
        return float(np.mean([measure(split, place)[0] for split in scouts]))

    if grid.first is None:
        means = {place: mean(place) for place in range(len(alphas))}
    else:
        # Scores fall slowly on the weak side, so the peak is most often just past the leader.
        likely = min(scout(scouted, grid.first, len(alphas)) + 1, len(alphas) - 1)
        middle = best(climb(scouted, likely, len(alphas), patience=1))
        # A score that counts errors is rougher than a loss, so one step can mislead.
        means = climb(mean, middle, len(alphas), patience=2 if splits[0].scoring else 1)
    if max(means.values()) == -math.inf:
        raise ValueError("the score is undefined at every alpha; change cv or scoring")
    places = sorted(means)
    chosen = max(places, key=lambda place: (means[place], scouted(place)))  # the loss breaks ties
    return Result(float(alphas[chosen]), alphas[places], np.array(list(map(scores, places))))


def scout(score: Score, first: int, size: int) -> int:
    """The last place that gained, on the way from `first` to weaker penalties."""
    scores, leader = {first: score(first)}, first
    for place in range(first + _STRIDE, size, _STRIDE):
        scores[place] = score(place)
        if _gains(scores[place], scores[leader]):
            leader = place
        clear = _gains(scores[leader], min(scores.values()), _CLEAR)
        if place - leader >= _STRIDE * (1 if clear else _BLIND_STRIDES):
            break
    return leader


def climb(score: Score, middle: int, size: int, patience: int) -> dict[int, float]:
    """Scores around `middle`, out to `patience` places at each end that do not lead.

    Scores are flat where the penalty is too weak to matter, so only a fall ends the strong side.
    """
    low, high = max(middle - patience, 0), min(middle + patience, size - 1)
    scores = {place: score(place) for place in range(low, high + 1)}

    def rivals(end: range) -> tuple[float, float]:
        rest = max(value for place, value in scores.items() if place not in end)
        return rest, max(scores[place] for place in end)

    while low > 0 and not _gains(*rivals(range(low, low + patience))):
        low -= 1
        scores[low] = score(low)
    while high < size - 1 and _gains(*reversed(rivals(range(high, high - patience, -1)))):
        high += 1
        scores[high] = score(high)
    return scores


def best(scores: dict[int, float]) -> int:
    """A tie goes to the stronger penalty."""
    return max(sorted(scores), key=scores.__getitem__)


def _gains(score: float, other: float, share: float = _FLAT) -> bool:
    return score - other > share * abs(score)
