from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from agora_relay import Key

pytest.register_assert_rewrite("support")

from support.programs import Relay, Router  # noqa: E402
from support.proxy import Proxy  # noqa: E402


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def key():
    return Key.generate()


@pytest.fixture
def start_relay(tmp_path_factory, cleanup):
    def start(config=""):
        relay = Relay(tmp_path_factory.mktemp("relay"), config)
        cleanup.callback(relay.kill)
        return relay

    return start


@pytest.fixture
def relay(start_relay):
    return start_relay()


@pytest.fixture
def router(tmp_path_factory, cleanup):
    router = Router(tmp_path_factory.mktemp("router"))
    cleanup.callback(router.kill)
    return router


@pytest.fixture
def start_proxy(cleanup):
    def start(url):
        proxy = Proxy(url)
        cleanup.callback(proxy.close)
        return proxy

    return start


@pytest.fixture
def proxy(relay, start_proxy):
    return start_proxy(relay.url)


@pytest.fixture
def in_background(cleanup):
    """Runs a function in a thread, and gives its future."""
    threads = ThreadPoolExecutor(16)
    cleanup.callback(threads.shutdown, wait=False)
    return threads.submit
