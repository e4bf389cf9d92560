import signal
import sys

import pytest

from tests.support import clicks, documents


def pytest_configure():
    # A background job starts with SIGINT ignored, and would pass that on to the tests of Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def text():
    return documents()


@pytest.fixture(scope="session")
def click():
    return clicks()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, in a scratch folder."""
    from hogwild import cli

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("warnings.showwarning", None)
    monkeypatch.setattr("gc.set_threshold", lambda _: None)

    def run(command, *paths, status=0):
        monkeypatch.setattr(sys, "argv", ["hogwild", *command.split(), *map(str, paths)])
        try:
            cli.main()
        except SystemExit as stop:
            assert stop.code in (status if isinstance(status, tuple) else [status]), (
                capsys.readouterr().err
            )
        else:
            assert status == 0
        return capsys.readouterr()

    return run
