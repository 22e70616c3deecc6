"""Every flag, and what the commands that need no VM print."""

# ruff: noqa: B023 - show() calls each lambda at once

import re
from pathlib import Path

from _common import FIXTURES, facts, run, saved, show
from beamprof import Profile

for verb in ("agent", "diff", "doctor", "dump", "record", "report", "top"):
    status, text = run(verb, "--help")
    show(f"{verb} --help", lambda: status)
    for line in re.findall(r"^  (-\S.*?)(?:  |$)", text, re.M):
        for flag in re.findall(r"(?:^|, )(--?[\w-]+)", line):
            show(
                f"{verb} {flag} takes a value",
                lambda: not line.endswith(tuple(re.findall(r"--[\w-]+", line))),
            )
        for choices in re.findall(r"\{(.*?)\}", line)[:1]:
            for choice in choices.split(","):
                show(f"{verb} {flag} {choice}", lambda: True)

cpu, wall, first, second = map(saved, ["cpu", "wall", "agent-1", "agent-2"])
calls = {
    "report": ["report", cpu],
    "report, wall": ["report", wall],
    "report, format 1": ["report", FIXTURES / "format-1.pb.gz"],
    "report, merged": ["report", first, second],
    "report, narrowed": ["report", cpu, "--process", "checkout", "--function=lists:*"],
    "report, no match": ["report", cpu, "--process", "nobody"],
    "report, no file": ["report", "missing.pb.gz"],
    "report, over its input": ["report", cpu, "-o", cpu.with_suffix(".txt")],
    "report, two modes": ["report", cpu, wall],
    "diff": ["diff", first, cpu],
    "diff, native": ["diff", first, cpu, "--native"],
    "diff, two modes": ["diff", cpu, wall],
    "record, a bad duration": ["record", "-d", "0"],
    "record, a bad rate": ["record", "-r", "0"],
    "record, two targets": ["record", "--all", "--node", "a"],
    "record, no program": ["record", "--sampler", "ptrace", "--", "no-such-erl"],
    "record, a status": ["record", "--sampler=ptrace", "-d", " 1.5 M", "--", "sh", "-c", "exit 7"],
    "agent, no exporter": ["agent"],
    "dump, no core": ["dump", "--core", "missing"],
    "no verb": [],
    "an abbreviation": ["report", cpu, "--proc", "checkout"],
}
for title, words in calls.items():
    status, text = run(*words)
    show(f"{title}, status", lambda: status)
    for number, paragraph in enumerate(
        text.replace(str(FIXTURES), "").split("\n\n") if text else []
    ):
        show(f"{title}, paragraph {number}", lambda: paragraph.splitlines())

run("report", first, second, "--activity", "bif", "-o", "out.pb.gz", "--output", "out.folded")
show("report to pprof", lambda: facts(Profile.load("out.pb.gz")))
show("report to folded", Path("out.folded").read_text)
run("diff", first, cpu, "-o", "diff.folded")
show("diff to folded", Path("diff.folded").read_text)
