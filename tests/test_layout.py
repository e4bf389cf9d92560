"""The architecture of docs/development.md, as the imports have it."""

import ast

from tests.support import ROOT

LAYERS = [
    ["kernels"],
    ["data"],
    ["engine"],
    ["theory"],
    ["linear", "completion", "cuts"],
    ["model_file", "bounds", "compare"],
    ["dask", "cli"],
    ["__init__", "__main__"],
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


def imports():
    """Each top-level part of the package, with each dotted name that it imports."""
    for file in (ROOT / "hogwild").rglob("*.py"):
        part = file.relative_to(ROOT / "hogwild").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, f"{prefix}{alias.name}".split(".")) for alias in node.names)


def test_imports_point_one_way():
    pairs = {(part, name[1]) for part, name in imports() if name[0] == "hogwild" and name[1:]}
    known = {(part, other) for part, other in pairs if other in LEVELS and other != part}
    assert ("linear", "engine") in known
    assert not [(part, other) for part, other in known if LEVELS[other] >= LEVELS[part]]


def test_only_kernels_import_numba():
    assert {part for part, name in imports() if name[0] in ("numba", "llvmlite")} == {"kernels"}
