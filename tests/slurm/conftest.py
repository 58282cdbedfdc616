import pytest

from tests.support.cluster import ask


@pytest.fixture(autouse=True)
def empty_queue():
    """A failed test must not keep the private cluster's nodes from the next."""
    yield
    ask("scancel", "--partition=p")
