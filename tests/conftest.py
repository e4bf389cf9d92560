import pytest

from tests.support import clicks, documents


@pytest.fixture(scope="session")
def text():
    return documents()


@pytest.fixture(scope="session")
def click():
    return clicks()
