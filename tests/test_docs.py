"""Every example runs: the scripts, and the Python and `hogwild` lines in the manual."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)


def test_scripts():
    recommend, segment, textbook, word2vec = (
        runpy.run_path(str(ROOT / f"examples/{name}.py"))
        for name in ("recommend", "segment", "textbook", "word2vec")
    )
    assert textbook["accuracy"] > 0.9
    assert {"marine", "freshwater", "fish"} & set(word2vec["nearest"]["fishes"])
    assert {"bird", "birds"} & set(recommend["model"].recommend(-1, 10)[0])
    face, wall = segment["inside"][90:150, 195:255], segment["inside"][30:180, 335:355]
    assert face.all()
    assert not wall.any()


def test_demo(capsys):
    runpy.run_path(str(ROOT / "examples/demo.py"))["main"](n_rows=2000, n_features=50_000)
    assert capsys.readouterr().out.count("the theory lets") == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text()
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": os.environ | {"PATH": path}, "check": True, "timeout": 200}
    if code := "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)):
        Path("page.py").write_text(code)
        subprocess.run([sys.executable, "page.py"], **options)
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^hogwild .*", block, re.MULTILINE):
            subprocess.run(line, shell=True, **options)
