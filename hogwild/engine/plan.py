"""How a fit uses its threads."""

from dataclasses import dataclass, replace

MODES = ("hogwild", "atomic", "locked", "serial")
_SHORTEST_PERIOD = 32  # below this, threads mostly merge, so fewer do as well


@dataclass(frozen=True)
class Plan:
    """What the planner chose, as it stood at the end of the fit.

    Attributes:
        mode: How threads write: one of `MODES`.
        n_threads: Threads, or simulated workers.
        n_hot: The most frequent features, of which each thread keeps a replica.
        period: Terms that a thread handles between two merges of its replica.
        damping: A factor on the solver's damping of stale updates. Backing off raises it.
        collisions: The expected share of writes that meet another on an unlocked coordinate.
        simulated: Whether one thread plays all the workers.
        back_offs: Epochs that the safeguard undid.
    """

    mode: str = "serial"
    n_threads: int = 1
    n_hot: int = 0
    period: int = 1
    damping: float = 1.0
    collisions: float = 0.0
    simulated: bool = False
    back_offs: int = 0

    @property
    def overlap(self) -> int:
        """τ: how many updates of other threads one update does not see."""
        return (self.n_threads - 1) * self.period

    @property
    def real_threads(self) -> int:
        return 1 if self.simulated else self.n_threads

    def backed_off(self) -> "Plan":
        """A safer plan. Every second call halves the threads, so it ends at the serial one."""
        back_offs = self.back_offs + 1
        plan = self._with(self.n_threads // (2 - back_offs % 2), self.period // 2)
        return replace(plan, damping=3 * self.damping, back_offs=back_offs)

    def tightened(self) -> "Plan":
        """Half the overlap, for a solver that its damping is holding back."""
        if self.period >= 2 * _SHORTEST_PERIOD:
            return self._with(self.n_threads, self.period // 2)
        # Half the threads lose about half the writes.
        return replace(self, collisions=self.collisions / 2)._with(self.n_threads // 2, self.period)

    def _with(self, n_threads: int, period: int) -> "Plan":
        if n_threads <= 1:
            return replace(self, n_threads=1, n_hot=0, period=1, collisions=0.0)
        return replace(self, n_threads=n_threads, period=max(1, period))
