"""The application and the supervisor of a process."""

import beamprof
import pytest
from support import cli
from support.slowness import check_the_shares_of_owners, launch_applications
from support.vm import NO_SPINNING, wait_until


def test_two_applications_with_short_lived_workers_get_their_shares(new_vm, build, tmp_path):
    # With one scheduler both run on the same CPU, at the same speed.
    vm = new_vm("+S", "1", *NO_SPINNING, variant=build)
    check_the_shares_of_owners(vm).save(tmp_path / "two.pb.gz")

    def first_row(*arguments):
        lines = cli.run("report", tmp_path / "two.pb.gz", *arguments).stdout.splitlines()
        heading = next(place for place, it in enumerate(lines) if it.startswith(" Share"))
        share, *_, name = lines[heading + 1].split()
        return name, float(share.rstrip("%"))

    assert first_row() == first_row("--by", "application") == ("cart", pytest.approx(75, abs=3))
    assert first_row("--by", "beam.process.supervisor")[0] == "cart_sup"
    assert first_row("--by", "module") == ("owned", pytest.approx(100, abs=1))


@pytest.mark.every_build
def test_a_dump_has_the_owners_that_the_vm_gives(new_vm, variant):
    vm = new_vm(variant=variant)
    launch_applications(vm)

    def orphans():
        processes = beamprof.dump(vm.pid, process="timer:sleep/1").processes
        return len(processes) == 2 and {(it.application, it.supervisor) for it in processes}

    assert wait_until(orphans) == {("cart", "cart_sup"), ("billing", "supervisor:owned/1")}

    expected = vm.eval("owned:everyone()")
    dumped = {it.pid: it for it in beamprof.dump(vm.pid).processes}
    expected = [(dumped[pid], *owners) for pid, *owners in expected if pid in dumped]
    assert len(expected) > 40
    assert [it for it, application, _ in expected if it.application != application] == []
    children = [(it, supervisor) for it, _, supervisor in expected if supervisor]
    assert len(children) > 15
    assert [it for it, supervisor in children if it.supervisor != supervisor] == []
    harness = dumped[vm.eval("self()")]
    assert (harness.application, harness.supervisor) == (None, None)
