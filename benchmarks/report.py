"""Writes docs/benchmarks.md and its plots from the rows that the benchmarks recorded."""

import collections
import json
import statistics
from importlib import metadata
from pathlib import Path

import cpuinfo
from matplotlib.figure import Figure
from tabulate import tabulate

from benchmarks.timing import CORES, times

HERE = Path(__file__).parent
RESULTS, DOCS = HERE.parent / "build/benchmarks", HERE.parent / "docs"
PACKAGES = (
    "numba scikit-learn snapml liblinear-multicore cyanure skglm vowpalwabbit svmloader "
    "scikit-surprise PyMaxflow dask-ml"
)
QUARTER = (
    "\n- **This run is at quarter size**: those two generated sets, Dask's and those under *Other "
    "shapes*\n  have a quarter of the rows stated, and click-like a quarter of the features. "
    "Other tables give true sizes."
)
# The x label and scale, and the y label and scale.
PLOTS = {
    "objective.png": (
        "seconds for the whole fit",
        "log",
        "relative distance from the optimum",
        "log",
    ),
    "threads.png": ("threads", "linear", "speed-up over serial", "linear"),
    "conflicts.png": ("average conflict degree Δ̄_C", "log", "speed-up over serial", "linear"),
    "growth.png": ("rows", "log", "", "log"),
    "gd-sgd.png": ("passes over the data", "linear", "f − f*", "log"),
    "overlap.png": ("simulated workers, τ + 1", "log", "updates needed", "log"),
}


def grouped(points, key):
    groups = collections.defaultdict(list)
    for point in points:
        groups[point.get(key, "")].append(point)
    return groups.items()


def draw(name, points):
    xlabel, xscale, ylabel, yscale = PLOTS[name]
    panels = grouped(points, "panel")
    figure = Figure(figsize=(7 if len(panels) == 1 else 9, 3.8), layout="constrained")
    for axes, (title, shown) in zip(
        figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
    ):
        for label, line in grouped(shown, "line"):
            width = 3 if label in ("hogwild", "default") else 1.3
            axes.plot(
                [point["x"] for point in line],
                [point["y"] for point in line],
                ".-",
                label=label,
                linewidth=width,
            )
        axes.set(title=title, xlabel=xlabel, xscale=xscale, ylabel=ylabel, yscale=yscale)
        if name == "objective.png":
            axes.set(ylim=(1e-5, 3))
            axes.axhline(1e-3, color="gray", linestyle=":")
        if name == "threads.png":
            axes.set_xticks(sorted({point["x"] for point in shown}))
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if name == "objective.png" else {}
        axes.legend(fontsize=8, **beside)
    (DOCS / "plots").mkdir(exist_ok=True)
    figure.savefig(DOCS / "plots" / name, dpi=90)


def versions():
    installed = {
        each.name.lower().replace("_", "-"): each.version for each in metadata.distributions()
    }
    return ", ".join(
        f"{name} {installed.get(name.lower(), '(missing)')}" for name in PACKAGES.split()
    )


def main():
    results = sorted(
        (json.loads(path.read_text()) for path in RESULTS.glob("*.json")),
        key=lambda result: result["place"],
    )
    tables = collections.defaultdict(list)
    for result in results:
        for table, row in result["rows"]:
            tables[table].append(row)
    parts = collections.defaultdict(lambda: "Not measured in this run.")
    for name, rows in tables.items():
        if name in PLOTS:
            draw(name, rows)
        parts[name] = tabulate(rows, "keys", "github", disable_numparse=True)
    if ratios := [row["ratio"] for row in tables["ratios"]]:
        parts["headline"] = (
            f"The geometric mean of the {len(ratios)} ratios is "
            f"**{times(statistics.geometric_mean(ratios))}**. "
            f"They run from {times(min(ratios))} to {times(max(ratios))}, "
            f"with {sum(ratio < 2 for ratio in ratios) or 'none'} below 2×."
        )
    full = all(result["full"] for result in results)
    parts["command"] = "`make bench-full`" if full else "`make bench`"
    parts["scale"] = "" if full else QUARTER
    parts["machine"] = f"{CORES} cores of an {cpuinfo.get_cpu_info()['brand_raw']}"
    parts["versions"] = versions()
    (DOCS / "benchmarks.md").write_text((HERE / "report.md").read_text().format_map(parts))


if __name__ == "__main__":
    main()
