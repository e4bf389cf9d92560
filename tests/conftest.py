import signal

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
