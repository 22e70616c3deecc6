import contextlib
import functools
from collections import defaultdict

import pytest
from support import builds, cli
from support.namespace import Namespace
from support.vm import BUILDS, VARIANTS, Variant, Vm


@pytest.fixture(scope="session")
def code_for(tmp_path_factory):
    """The directory of the test programs, as a release compiles them."""

    @functools.cache
    def compiled(release):
        return builds.compile_programs(release, tmp_path_factory.mktemp(f"otp{release}"))

    return compiled


@pytest.fixture(scope="session")
def nif_library(tmp_path_factory):
    return builds.compile_nif(tmp_path_factory.mktemp("nif"))


@pytest.fixture(scope="session", params=VARIANTS, ids=str)
def variant(request):
    return request.param


@pytest.fixture(scope="session")
def shared_vm(variant, code_for, nif_library):
    with Vm(variant.erl, code_for(variant.release)) as vm:
        vm.load_nif(nif_library)
        yield vm


@pytest.fixture
def vm(shared_vm):
    """Each release and flag in turn."""
    yield shared_vm
    shared_vm.eval("harness:stop()")


@pytest.fixture
def new_vm(code_for):
    """Starts VMs of the test's own."""
    started = []

    def start(*arguments, variant=None, through=(), **popen_options):
        variant = variant or Variant(28)
        erl = [*through, *variant.erl]
        started.append(Vm(erl, code_for(variant.release), *arguments, **popen_options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def busy_vm(new_vm):
    vm = new_vm()
    vm.start("chain", "run")
    return vm


@pytest.fixture
def namespace(code_for, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Namespace(stack, code_for, tmp_path / "cpu.folded")


@pytest.fixture(params=BUILDS, ids=str)
def build(request):
    """Each release, and the stripped ones, with default flags."""
    return request.param


def pytest_addoption(parser):
    parser.addoption("--soak", action="store_true", help="the long forms of the tests so marked")
    parser.addoption("--every-build", action="store_true", help="each test on each of its VMs")


def pytest_collection_modifyitems(config, items):
    """To be quick, tests take the builds in turn, two each, unless they are marked."""
    if config.getoption("--every-build"):
        return
    groups = defaultdict(list)
    for item in items:
        others = dict(item.callspec.params) if hasattr(item, "callspec") else {}
        build = others.pop("variant", None) or others.pop("build", None)
        if build and not item.get_closest_marker("every_build"):
            groups[f"{item.path.name} {item.originalname} {others}"].append((str(build), item))
    left_out = set()
    for turn, key in enumerate(sorted(groups)):
        cases = [item for _, item in sorted(groups[key], key=lambda it: it[0])]
        kept = {cases[(turn + step) % len(cases)] for step in (0, len(cases) // 2)}
        left_out |= set(cases) - kept
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def is_soak(request):
    return request.config.getoption("--soak")


@pytest.fixture
def refused(tmp_path):
    """Checks a refusal. Without a duration, a recording that did start would never end."""

    def check(*arguments, status, saying, **options):
        directory = tmp_path / "output"
        directory.mkdir(exist_ok=True)
        (directory / "old.pb.gz").write_text("old")
        result = cli.run("record", "-o", "old.pb.gz", *arguments, cwd=directory, **options)

        assert (result.returncode, result.stdout) == (status, "")
        (message,) = result.stderr.splitlines()
        assert all(words in message for words in saying), message
        assert [(it.name, it.read_text()) for it in directory.iterdir()] == [("old.pb.gz", "old")]
        return message

    return check
