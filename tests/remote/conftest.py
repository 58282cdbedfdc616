from contextlib import ExitStack

import pytest

from mdrl_scale.remote import blocks, stores
from mdrl_scale.remote.paths import look_again
from tests.support.bucket import proxy, store  # noqa: F401


@pytest.fixture(autouse=True)
def fresh_process(monkeypatch):
    """Nothing is remembered from earlier tests, and retries do not wait."""
    monkeypatch.setenv("MDRL_SCALE_ADDRESS_SECRETS", "{}")
    monkeypatch.setattr(stores, "WAITS", (0, 0))
    look_again()
    blocks._fetch.cache_clear()


@pytest.fixture
def bucket(store):  # noqa: F811
    return store.new_bucket()


@pytest.fixture
def through(store, monkeypatch):  # noqa: F811
    """A function that sends the requests of this process and its children through a proxy."""
    with ExitStack() as stack:

        def start(spoil=lambda asked: None):
            port, log = stack.enter_context(proxy(store.port, spoil))
            for name, value in store.variables(port).items():
                monkeypatch.setenv(name, value)
            look_again()
            return log

        yield start
