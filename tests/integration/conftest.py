"""Fixtures that start private servers. `tests/harness/__init__.py` shows their use."""

import contextlib

import pytest

pytest.register_assert_rewrite("harness")

from harness import HTTPD_KINDS, KINDS, each_of, make_server  # noqa: E402
from harness.latency import open_peers  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps one module's tests of one kind of server together, so that they share fixtures."""
    for item in items:
        if "serve_shared" in item.fixturenames and not item.get_closest_marker("xdist_group"):
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            kind = parameters.get("kind") or parameters.get("httpd_kind") or "nginx"
            item.add_marker(pytest.mark.xdist_group(f"{item.path.stem}-{kind}"))


kind = each_of(*KINDS)
httpd_kind = each_of(*HTTPD_KINDS)


def server_factory():
    with contextlib.ExitStack() as stack:
        yield lambda kind, **settings: stack.enter_context(make_server(kind, **settings))


@pytest.fixture
def serve():
    """`serve(kind, **settings)` starts a server that lives until the test ends."""
    yield from server_factory()


@pytest.fixture(scope="module")
def serve_shared():
    """The same for fixtures with module scope."""
    yield from server_factory()


@pytest.fixture(scope="module")
def server(kind, serve_shared):
    """A server with the default settings, shared by the module's tests."""
    return serve_shared(kind)


@pytest.fixture(scope="module")
def peers():
    """The addresses of `open_peers`, shared by the module's tests."""
    with open_peers() as addresses:
        yield addresses
