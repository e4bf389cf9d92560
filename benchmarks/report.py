"""Writes docs/benchmarks.md and its plots from the rows that the benchmarks recorded."""

import collections
import json
import statistics
from importlib import metadata
from pathlib import Path

import cpuinfo
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from tabulate import tabulate

from benchmarks.timing import BUILD, CORES, times

HERE = Path(__file__).parent
RESULTS, DOCS = BUILD / "benchmarks", HERE.parent / "docs"
PACKAGES = (
    "numba scikit-learn snapml liblinear-multicore cyanure skglm vowpalwabbit svmloader "
    "fasttext-numpy2 scikit-surprise PyMaxflow dask-ml"
)
QUARTER = (
    "\n- **This run is at quarter size**: most generated sets have a quarter of their full rows."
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
    "modelled.png": ("cores", "linear", "modelled speed-up, not measured", "linear"),
    "conflicts.png": ("average conflict degree Δ̄_C", "log", "speed-up over serial", "linear"),
    "growth.png": ("rows", "log", "", "linear"),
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
            axes.set(ylim=(1e-4, 3))
            axes.set_xticks([], minor=True)
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
            axes.axhline(1e-3, color="gray", linestyle=":")
        if name == "growth.png":
            axes.set_ylim(bottom=0)
        if name in ("threads.png", "conflicts.png"):
            axes.axhline(1, color="gray", linestyle=":", label="serial")
        if name in ("threads.png", "growth.png"):
            ticks = sorted({point["x"] for point in shown})
            axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
            axes.set_xticks([], minor=True)
        beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if name == "objective.png" else {}
        axes.legend(fontsize=8, **beside)
    (DOCS / "plots").mkdir(exist_ok=True)
    figure.savefig(DOCS / "plots" / name, dpi=90)


def markdown(rows):
    return tabulate(rows, "keys", "github", disable_numparse=True)


def means(races):
    """A cell in which every peer timed out counts at its lower bound, or not at all."""

    def mean(cells):
        values = [cell["value"] for cell in cells]
        return f"{times(statistics.geometric_mean(values))} ({len(values)})" if values else ""

    rows = []
    for group, cells in grouped(races, "group"):
        finished = [cell for cell in cells if not cell["timed out"]]
        rows.append(
            {"data": group, "without time-outs": f"**{mean(finished)}**" if finished else ""}
            | {"with them": mean(cells)}
            | {f"{name.upper()} only": mean(some) for name, some in grouped(finished, "penalty")}
            | {"lowest": min(finished or cells, key=lambda cell: cell["value"])["ratio"]}
            | {"slower than a peer": sum(cell["value"] < 1 for cell in finished)}
        )
    return markdown(rows)


def ratios(races):
    """A table for each group, with a row for each data set and a column for each problem."""
    tables = []
    for group, cells in grouped(races, "group"):
        rows = [
            {f"{group} data": data, "shape": some[0]["shape"]}
            | {cell["problem"]: cell["ratio"] for cell in some}
            for data, some in grouped(cells, "data")
        ]
        tables.append(markdown(rows))
    return "\n\n".join(tables)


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
        parts[name] = markdown(rows)
    if races := tables["races"]:
        parts["means"], parts["ratios"] = means(races), ratios(races)
        columns = "data", "problem", "hogwild", "fastest peer", "ratio"
        parts["cells"] = markdown([{name: race[name] for name in columns} for race in races])
    full = all(result["full"] for result in results)
    parts["command"] = "`make bench-full`" if full else "`make bench`"
    parts["scale"] = "" if full else QUARTER
    parts["machine"] = f"{CORES} cores of an {cpuinfo.get_cpu_info()['brand_raw']}"
    parts["versions"] = versions()
    (DOCS / "benchmarks.md").write_text((HERE / "report.md").read_text().format_map(parts))


if __name__ == "__main__":
    main()
