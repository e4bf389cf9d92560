"""SDCA's controller: one pure function from what an epoch measured to the next one's settings."""

import math
from typing import NamedTuple

_SHRUNK = 3.0  # the fall in the objective that is worth a new stiffness, and measuring every row
_LOPSIDED = 3.0  # a ratio that counts as evidence: see `_vote`
_VOTES = 2  # epochs in a row that must agree before the stiffness doubles or halves
_MAX_BOOST = 1e4
_EPOCHS_PER_RUNG, _MAX_ROUNDS = 16, 16


class Measured(NamedTuple):
    """Estimates, after an epoch. The gap has one part in the rows and one in the columns."""

    objective: float
    in_rows: float  # how far their duals are from agreeing with the model
    in_columns: float  # how far the proximal term still pulls the weights from their optimum
    travel: float  # how far the model moved, over how much the dual objective rose
    gap: float  # relative to the objective


class Control(NamedTuple):
    """The settings for an epoch, and the little that the controller remembers."""

    objective: float  # for which the stiffness is chosen
    boost: float = 1.0  # a factor on that stiffness
    streak: int = 0  # epochs in which momentum has been building up
    rounds: int = 1  # passes over the rows
    rung: int = 0  # of the ladder that a slow fit climbs
    stalled: bool = False  # whether the whole of the last rung failed to lower the gap
    epoch: int = 0
    votes: int = 0
    last: Measured = Measured(math.inf, 0.0, 0.0, 0.0, math.inf)
    gap_at_rung: float = math.inf

    @property
    def momentum(self) -> float:
        return max(self.streak - 1, 0) / (self.streak + 2)


def steer(control: Control, measured: Measured, tol: float | None) -> Control:
    """With no `tol`, every epoch is one pass."""
    control = _stiffened(control, measured)
    # Momentum pays only while the model's travel, not the rows' steps, limits progress.
    pays = measured.travel >= 1 and measured.objective <= control.last.objective
    control = control._replace(epoch=control.epoch + 1, streak=control.streak + 1 if pays else 1)
    if control.epoch % _EPOCHS_PER_RUNG == 0:
        stalled = measured.gap > control.gap_at_rung
        control = control._replace(rung=control.rung + 1, stalled=stalled, gap_at_rung=measured.gap)
    # A slow fit needs a soft term, which is stable only if each epoch solves its rows well.
    rounds = 1 if tol is None else min(1 + control.rung // 2, _MAX_ROUNDS)
    return control._replace(rounds=rounds, last=measured)


def _stiffened(control: Control, measured: Measured) -> Control:
    if 0 < _SHRUNK * measured.objective < control.objective:
        control = control._replace(objective=measured.objective)
    vote = _vote(measured, control.boost)
    votes = control.votes + vote if vote * control.votes > 0 else vote
    if abs(votes) < _VOTES:
        return control._replace(votes=votes)
    boost = min(max(control.boost * 2.0**vote, 1 / _MAX_BOOST), _MAX_BOOST)
    return control._replace(boost=boost, votes=0)


def _vote(measured: Measured, boost: float) -> int:
    """−1 for a softer term, if it holds the model back; +1 if the rows' steps get nowhere."""
    _, in_rows, in_columns, travel, _ = measured
    if travel > 1 and in_columns > _LOPSIDED * in_rows:
        return -1
    return int(travel < 1 / _LOPSIDED and (boost < 1 or in_rows > _LOPSIDED * in_columns))
