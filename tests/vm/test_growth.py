"""`record --mode growth`: the stacks that make resident memory grow."""

import gzip
import re
from pathlib import Path

import pytest
from support import cli
from support.memory import check_the_shares_of_growth, record_growth
from support.vm import Variant

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")
# A process that sets this flag, and all that it starts, get no huge pages.
NO_HUGE_PAGES = "import ctypes, os, sys; ctypes.CDLL(None).prctl(41, 1, 0, 0, 0); os.execv(sys.argv[1], sys.argv[1:])"  # noqa: E501


@pytest.fixture
def small_pages_vm(new_vm):
    return lambda **options: new_vm(through=[cli.BEAMPROF[0], "-c", NO_HUGE_PAGES], **options)


def test_two_leaks_get_their_shares_and_cpu_time_gets_none(small_pages_vm, build):
    check_the_shares_of_growth(small_pages_vm(variant=build))


def test_the_summary_and_the_files_say_bytes(small_pages_vm, tmp_path):
    profile, grown = record_growth(small_pages_vm())
    path = tmp_path / "growth.pb.gz"
    profile.save(path)
    assert b"bytes" in gzip.decompress(path.read_bytes())

    summary = cli.run("report", path).stdout
    found = re.search(r"Sampled (\S+) MB, while resident memory changed by \+(\S+) MB", summary)
    assert [float(it) for it in found.groups()] == [pytest.approx(grown / 1e6, rel=0.1)] * 2
    assert "not memory that was reused, and not who keeps it" in summary
    assert "huge pages, which" not in summary
    for ending, saying in [("svg", "MB of memory growth"), ("speedscope.json", '"bytes"')]:
        cli.run("report", path, "-o", tmp_path / f"growth.{ending}")
        assert saying in (tmp_path / f"growth.{ending}").read_text()


@pytest.mark.skipif("[never]" in HUGE_PAGES.read_text(), reason="this machine has no huge pages")
def test_growth_in_huge_pages_is_said_to_be_missed(new_vm, tmp_path):
    vm = new_vm("+MMlp", "on", "+MMscs", "512", "+MMscrpm", "false", variant=Variant(28))
    profile, grown = record_growth(vm)
    profile.save(tmp_path / "growth.pb.gz")
    sampled = profile.counters.samples * profile.period_ns
    print("sampled", sampled, "grown", grown)
    # The kernel gives huge pages only while it has free ones.
    says_so = "it came in huge pages" in cli.run("report", tmp_path / "growth.pb.gz").stdout
    assert says_so == (sampled < grown / 2)


def test_an_idle_vm_and_a_sampler_that_cannot(new_vm):
    arguments = ["record", "--mode", "growth", "--pid", new_vm().pid, "--duration", "0.2"]
    assert "touched almost no new memory" in cli.run(*arguments, "--process", "init").stderr
    refused = cli.run(*arguments, "--sampler", "ptrace")
    assert (refused.returncode, "only eBPF sees page faults" in refused.stderr) == (2, True)
