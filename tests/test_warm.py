"""`hogwild warm`. All of it compiles for minutes, so only its smallest fits run here."""

import pytest

from hogwild.cli import warm
from hogwild.kernels import threads


@pytest.mark.parametrize("kind", ["table", "float64"])
def test_the_commands_take_what_it_practises(monkeypatch, kind):
    monkeypatch.setattr(warm, "_SHAPES", [(100, 20, plans) for *_, plans in warm._SHAPES])
    warm._practise("hinge", 2, kind)


def test_it_refuses_to_compile_what_it_cannot_keep(monkeypatch, run):
    monkeypatch.setattr(threads, "cache_folder", lambda: None)
    assert "NUMBA_CACHE_DIR" in run("warm", status=1).err
