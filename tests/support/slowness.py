"""Checks of stalls, owners and mailbox scans, which the guests run too."""

import re

import beamprof
from beamprof._analysis import stalls
from beamprof._analysis.findings.profile import findings
from beamprof._model.profile import tables_of
from beamprof._model.timeline import timeline_of

from support.stacks import assert_share, count, labelled, names, of_process, within
from support.vm import wait_until

OWNERS = ("beam.application", "beam.process.supervisor")


def stalls_of(profile):
    return stalls.as_json(timeline_of(tables_of(profile)))


def record_planted(vm, times, function, argument, **options):
    vm.eval("code:ensure_loaded(stallers), rand:uniform()")
    with beamprof.Profiler(vm.pid, **options) as profiler:
        vm.eval(f"stallers:plant({times}, {{{function}}}, {argument})")
    return profiler.profile


def check_that_planted_stalls_are_found(vm, planted=40):
    """Gives the profile."""
    profile = record_planted(vm, planted, "native, hold", 50)
    right = [
        it
        for it in stalls_of(profile)
        if [frame["function"] for frame in it["stack"][:2]] == ["native:hold/1", "stallers:call/3"]
        and (it["name"], it["activity"], it["scheduler"]) == ("rare", "nif", "normal")
    ]
    print(f"found {len(right)} of {planted}")
    assert 0.95 * planted <= len(right) <= planted
    return profile


def launch_applications(vm, spins=200_000):
    assert (
        vm.eval(f"[owned:launch(cart, {3 * spins}), owned:launch(billing, {spins})]") == ["ok"] * 2
    )
    wait_until(lambda: vm.eval("is_pid(whereis(cart)) and is_pid(whereis(billing))"))


def check_the_shares_of_owners(vm, samples=6000):
    launch_applications(vm)
    vm.start("owned", "load")
    profile = vm.record(samples).filter(function="owned:spin/1")
    owners = [("cart", "cart_sup"), ("billing", "supervisor:owned/1")]
    working = within(profile, "owned:spin/1")
    assert_share(working, lambda it: tuple(map(it.labels.get, OWNERS)) in owners, 0.995)
    for key, value in zip(OWNERS, owners[0], strict=True):
        share = count(labelled(profile, key, value)) / count(working)
        print(key, share)
        assert abs(share - 0.75) <= 0.03
    return profile


def check_a_scan_of_the_mailbox(vm, skipped=200_000):
    pid = vm.start("stallers", "scan", skipped)
    wait_until(lambda: beamprof.dump(vm.pid, process=pid).processes[0].message_queue_len >= skipped)
    profile = vm.record(2500)
    in_receive = ["receive in stallers:forward/0", "stallers:forward/0"]
    assert_share(of_process(profile, pid), lambda it: names(it, "beam") == in_receive, 0.97)
    (found,) = (it for it in findings(profile) if it.kind == "mailbox")
    assert f"forwarder {pid} spends " in found.text
    length = re.search(r"in stallers:forward/0, skipping a mailbox of up to (\S+) ", found.text)[1]
    assert int(length.replace(",", "")) in (skipped, skipped + 1)
