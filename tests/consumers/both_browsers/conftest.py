import pytest
from support import browser


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def tab(request):
    """All tests share it, since a new one takes Firefox a second."""
    with browser.started(request.param) as started:
        yield started.new_page(offline=True, timezone_id="America/New_York")
