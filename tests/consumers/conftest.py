import pytest
from support import browser


@pytest.fixture(scope="module")
def chromium():
    with browser.chromium() as started:
        yield started
