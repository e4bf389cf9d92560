import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import joblib

CORES = joblib.cpu_count()
BUILD = Path(__file__).parents[1] / "build"
COMMAND = [str(Path(sys.executable).with_name("hogwild"))]


class Timing:
    def __init__(self, runs):
        self.runs = list(runs)
        self.median = statistics.median(self.runs)

    def __str__(self):
        spread = (max(self.runs) - min(self.runs)) / 2 / self.median
        return seconds(self.median) + (f" ±{spread:.0%}" if len(self.runs) > 1 else "")

    def __truediv__(self, other):
        return self.median / other.median


def seconds(value):
    scale, unit = (
        (1, "s") if value >= 0.9995 else (1e3, "ms") if value >= 0.9995e-3 else (1e6, "µs")
    )
    return f"{value * scale:.3g} {unit}"


def times(ratio):
    return f"{ratio:.0f}×" if ratio >= 10 else f"{ratio:.2f}×"


def once(function):
    started = time.perf_counter()
    result = function()
    return time.perf_counter() - started, result


def measure(function, rounds=3, warm=False):
    """The timing of several calls, and the last result."""
    if warm:
        function()
    runs = [once(function) for _ in range(rounds)]
    return Timing([elapsed for elapsed, _ in runs]), runs[-1][1]


def steady(function, warm=False):
    """Like `measure`, with one round of a call that takes seconds, and up to 15 of a quick one."""
    if warm:
        function()
    runs = []
    while len(runs) < 15 and sum(runs) < (1.5 if len(runs) < 3 else 0.08):
        elapsed, result = once(function)
        runs.append(elapsed)
    return Timing(runs), result


def shell(*command, **variables):
    options = {"check": True, "capture_output": True, "text": True, "env": os.environ | variables}
    return subprocess.run(list(map(str, command)), **options).stdout
