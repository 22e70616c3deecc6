import pytest
from support import browser, profiles


@pytest.fixture(scope="module")
def chromium():
    with browser.started("chromium") as started:
        yield started


@pytest.fixture(scope="session")
def profile(code_for, nif_library):
    """A new recording, since its lines are checked against today's test programs."""
    return profiles.record_mixed(code_for(28), nif_library)


@pytest.fixture(scope="session")
def saved(profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "cpu.pb.gz"
    profile.save(path)
    return path
