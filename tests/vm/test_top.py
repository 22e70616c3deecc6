"""`beamprof top`, in a terminal and without one."""

import re

import pytest
from support import cli, profiles
from support.terminal import Terminal
from support.vm import Variant

DOWN, ESCAPE = "\x1b[B", "\x1b"
QUICK = ["--interval", "0.3", "--rate", "499"]


@pytest.fixture
def troubled_vm(new_vm):
    vm = new_vm("+S", "1")
    for workload in [("chain", "run"), ("hostile_names", "run"), ("service", "fill_mailbox")]:
        vm.start(*workload)
    return vm


def test_keys_sort_pause_and_open_a_process(troubled_vm):
    with Terminal("top", "-p", troubled_vm.pid, *QUICK) as terminal:
        terminal.wait_for(r"%  chain:leaf/1 +chain.erl:\d+$")
        terminal.wait_for(r"\A.*CPU \d+%.*\nActivity: erlang \d+%")
        terminal.wait_for(re.escape(profiles.HOSTILE_PROCESS_AS_TEXT[:24]))
        terminal.wait_for(r"p pause  q quit\Z")

        terminal.press("s")
        terminal.wait_for(r"\*Mailbox.*\n +0.0% +[\d,]{5,} +\+\d+ +[\d.]+ .B +<[\d.]+> +stuck$")
        terminal.press("\r")
        terminal.wait_for(rf"beamprof dump --pid {troubled_vm.pid} --process '<")
        terminal.press(ESCAPE)
        terminal.wait_for("Hottest line")

        terminal.press("sssp")
        terminal.wait_for(r"PAUSED(?s:.*)\*CPU(?s:.*)p resume")
        paused = terminal.read()
        assert terminal.read(quiet_for=0.1) == paused
        terminal.press("t")
        terminal.wait_for(r"\*Total")
        rows = paused.split("Process\n")[1].splitlines()
        terminal.press(DOWN * next(n for n, row in enumerate(rows) if "chain:run/0" in row) + "\r")
        terminal.wait_for(r"%  chain:leaf/1 +chain.erl:\d+\n(?s:.*) +chain:root/1 +chain.erl:\d+")
        terminal.press(ESCAPE)
        # Time has passed, and the figures are still the same.
        assert (
            terminal.wait_for(r"(?s).*Hottest line")[0].splitlines()[:4] == paused.splitlines()[:4]
        )

        terminal.press("p")
        terminal.resize(180, 40)
        terminal.wait_for(r"\A\d\d:(?s:.*)chain:run/0.* erlang \d+% +chain:\w+/\d$")
        terminal.wait_for(re.escape(profiles.HOSTILE_FUNCTION))
        terminal.press("q")
        assert terminal.finish() == 0
        assert b"\x1b]0;owned" not in terminal.written


def test_sorting_by_memory_finds_a_process_that_never_runs(new_vm):
    vm = new_vm()
    vm.eval("holders:incident(0.1)")
    with Terminal("top", "-p", vm.pid, *QUICK) as terminal:
        terminal.wait_for("Memory")
        terminal.press("sss")
        terminal.wait_for(r"\*Memory.*\n +0.0% +0 +31.5 MB +<[\d.]+> +uploader$")
        terminal.press("q")
        assert terminal.finish() == 0


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGTERM", "exit"])
def test_every_ending_restores_the_terminal(ending, new_vm):
    vm = new_vm()
    with Terminal("top", "-p", vm.pid, *QUICK, columns=30, lines=6) as terminal:
        terminal.wait_for("Mailbox")
        terminal.press(DOWN + "\r")
        end = {"Ctrl-C": lambda: terminal.press("\x03"), "SIGTERM": terminal.process.terminate}
        end.get(ending, vm.process.kill)()
        assert terminal.finish() == 0
        assert (b"the VM exited" in terminal.written) == (ending == "exit")


def test_a_commands_output_waits_for_the_screen_and_its_status_is_kept():
    script = 'io:put_chars("from the command\\n"), timer:sleep(1000), halt(3)'
    with Terminal("top", *QUICK, "--", *Variant(28).erl, "-noshell", "-eval", script) as terminal:
        assert terminal.finish() == 3
        assert b"from the command" in terminal.written.split(b"\x1b[?1049l")[1]


def test_without_a_terminal_it_prints_snapshots_with_the_vms_own_figures(troubled_vm):
    def length():
        return troubled_vm.eval("element(2, process_info(whereis(stuck), message_queue_len))")

    top = cli.start("top", "-p", troubled_vm.pid, "--interval", "1", "--duration", "2")
    before = length()
    result = cli.finish(top)
    assert result.returncode == 0
    assert result.stdout.replace("\n", "").isprintable()
    assert profiles.HOSTILE_PROCESS_AS_TEXT in result.stdout

    found = re.findall(r"0.0% +([\d,]+) +\+(\d+) +[\d.]+ .B +<[\d.]+> +stuck$", result.stdout, re.M)
    (first, _), (second, growth) = [(int(it.replace(",", "")), int(rate)) for it, rate in found]
    assert before < first < second <= length()
    assert growth == pytest.approx(100, rel=0.3)
    last = result.stdout.split("\n\n")[1]
    cpu = int(re.search(r"CPU (\d+)%", last)[1])
    own = re.findall(r"^ *([\d.]+)% +[\d.]+%  ", last, re.M)
    assert 0.9 * cpu - 1 <= sum(map(float, own)) <= cpu + 1


def test_many_short_lived_processes_share_a_row(new_vm):
    vm = new_vm()
    vm.start("crowd", "stream", "1000")
    result = cli.run("top", "-p", vm.pid, "--duration", "0.5", "--rate", "499")
    assert re.search(r"Process.*\n(.*\n)?.* \d+ procs +crowd:worker/1 ", result.stdout)


def test_it_ends_when_its_reader_does(new_vm):
    top = cli.start("top", "-p", new_vm().pid, "--interval", "0.1")
    assert "CPU" in top.stdout.readline()
    top.stdout.close()
    try:
        assert top.wait(60) == 0
    finally:
        top.kill()
    assert top.stderr.read() == ""
