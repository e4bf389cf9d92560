"""What a fit tells its user between epochs."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hogwild.kernels import waiting
from hogwild.kernels.host import start_method_left_open


class Check(NamedTuple):
    """One entry of `history_`."""

    epoch: int
    seconds: float  # since the fit began
    objective: float
    gap: float  # (P − D) / D; NaN where there is no certificate
    held_out: float = math.nan  # the loss or error on held-out data, if there is any


def relative_gap(objective: float, bound: float) -> float:
    if math.isnan(objective - bound):
        return math.nan
    if objective <= bound:
        return 0.0
    return (objective - bound) / bound if bound > 0 else math.inf


def progress_bar(**options: Any) -> Any:
    from tqdm import tqdm

    with start_method_left_open():
        return tqdm(**options)


class Progress:
    """The clock, the history and the progress bar."""

    def __init__(self, verbose: int) -> None:
        self.verbose = verbose
        self.history: list[Check] = []
        self._started = waiting.clock()

    @contextlib.contextmanager
    def epochs(self, limit: int) -> Iterator[Iterator[int]]:
        numbers = range(1, limit + 1)
        if not self.verbose:
            yield iter(numbers)
            return
        with progress_bar(total=limit, unit="epoch") as self._bar:
            yield iter(numbers)

    @contextlib.contextmanager
    def counting(self, what: str, unit: str) -> Iterator[Callable[[], object]]:
        """For work of unknown length before the epochs. Gives a function that counts one unit."""
        if not self.verbose:
            yield lambda: None
            return
        with progress_bar(desc=what, unit=f" {unit}s", leave=False) as bar:
            yield bar.update

    def record(self, epoch: int, objective: float, gap: float, held_out: float = math.nan) -> Check:
        check = Check(epoch, waiting.clock() - self._started, objective, gap, held_out)
        self.history.append(check)
        if self.verbose:
            figures = {"objective": objective, "gap": gap, "held_out": held_out}
            self._bar.set_postfix(
                {k: v for k, v in figures.items() if not math.isnan(v)}, refresh=False
            )
            self._bar.update(epoch - self._bar.n)
        return check


def warn_unfinished(epochs: int, gap: float, tol: float, advice: str, stacklevel: int) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and cuts rarely need it

    reached = "with no proof of the optimum" if math.isnan(gap) else f"with a gap of {gap:.2g}"
    message = f"Stopped after {epochs} epochs {reached}, short of tol={tol:g}. {advice}"
    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)
