"""One Chromium for all the tests of the pages."""

import pytest
from harness.browser import Browser


@pytest.fixture(scope="session")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium, serve):
    """Takes `serve` so as to leave the page before its server stops, which a poll would report."""
    yield chromium
    chromium.get("about:blank")
    assert chromium.complaints() == []
