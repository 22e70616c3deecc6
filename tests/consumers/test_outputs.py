"""The files, as their real consumers read them."""

import json
import os
import re
import subprocess
from collections import Counter
from xml.etree import ElementTree

import jsonschema
from beamprof._formats import files
from support import builds, cli, otlp
from support.stacks import count, within


def test_pprof_top_has_every_name_intact_and_its_count(profile, saved):
    top = cli.pprof(saved, "-top", "-sample_index=samples", "-nodefraction=0", "-nodecount=10000")
    rows = re.findall(r"^ *\d+ +\S+% +\S+% +(\d+) +\S+%  (.*?)(?: \(\S*inline\))?$", top, re.M)
    functions = {frame.function for sample in profile.samples for frame in sample.stack}

    assert {name: int(total) for total, name in rows} == {
        function: count(within(profile, function)) for function in functions
    }
    assert {r"odd_names:'a;b <i>\n\e[2J'/1", "kitchen::cook(unsigned long)"} <= functions
    assert f"Total samples = {profile.counters.samples}" in top


def test_pprof_list_shows_the_source_lines(saved):
    erlang = cli.pprof(saved, "-list=^chain:leaf", f"-source_path={builds.PROGRAMS}")
    line = builds.line_of("chain.erl", "B = (A * A + N)")
    assert re.search(rf"^ +[\d.]+ms +[\d.]+ms +{line}: +B = \(A \* A \+ N\)", erlang, re.M)
    assert re.search(r"[\d.]+ms +\d+:.*// serve$", cli.pprof(saved, "-list=^serve$"), re.M)


def test_pprof_values_and_labels(profile, saved):
    raw = cli.pprof(saved, "-raw")
    assert "samples/count cpu/nanoseconds" in raw
    assert f"Period: {profile.period_ns}" in raw
    values = re.findall(r"^ *(\d+) +(\d+): ", raw, re.M)
    assert {int(time) // int(samples) for samples, time in values} == {profile.period_ns}

    labels = within(profile, "chain:leaf/1")[0].labels
    for key in ("process.pid", "thread.name", "beam.process.pid"):
        top = cli.pprof(
            saved,
            "-top",
            "-sample_index=samples",
            "-nodefraction=0",
            f"-tagfocus={key}={labels[key]}",
        )
        expected = count(it for it in profile.samples if it.labels.get(key) == labels[key])
        assert f"accounting for {expected}," in top


def test_speedscopes_schema_accepts_the_file_and_it_has_every_stack(profile, tmp_path):
    viewer = builds.tool("speedscope") / "node_modules/speedscope/dist/release"
    schema = json.loads((viewer / "file-format-schema.json").read_text())
    profile.save(tmp_path / "cpu.speedscope.json")
    document = json.loads((tmp_path / "cpu.speedscope.json").read_text())
    jsonschema.validate(document, schema)
    assert not jsonschema.Draft7Validator(schema).is_valid(document | {"profiles": [{}]})

    (sampled,), frames = document["profiles"], document["shared"]["frames"]
    stacks, expected = Counter(), Counter()
    for stack, weight in zip(sampled["samples"], sampled["weights"], strict=True):
        stacks[tuple(frames[index]["name"] for index in stack)] += weight
    for sample in profile.samples:
        expected[tuple(frame.function for frame in reversed(sample.stack))] += sample.count
    assert stacks == expected


def test_every_format_gives_the_same_total(busy_vm, tmp_path):
    def html(path):
        data = json.loads(re.search(r'application/json">(.*)</script>', path.read_text())[1])
        return sum(sample[3] for sample in data["samples"])

    def pprof(path):
        return re.search(r"Total samples = (\d+)", cli.pprof(path, "-top", "-sample_index=0"))[1]

    readers = {
        ".pb.gz": pprof,
        ".html": html,
        ".svg": lambda path: ElementTree.parse(path).find("{*}svg").get("total_samples"),
        ".speedscope.json": lambda it: sum(json.loads(it.read_text())["profiles"][0]["weights"]),
        ".folded": lambda path: cli.folded(path).total(),
        ".otlp.pb": lambda path: count(otlp.rows(otlp.Request.FromString(path.read_bytes()))),
    }
    assert tuple(readers) == tuple(files.ENDINGS)
    outputs = [f"--output={tmp_path}/cpu{ending}" for ending in readers]
    summary = cli.run("record", "-p", busy_vm.pid, "-d", "0.5", "-r", "999", *outputs).stdout
    total = int(re.search(r"^([\d,]+) samples in", summary, re.M)[1].replace(",", ""))
    totals = {ending: int(read(tmp_path / f"cpu{ending}")) for ending, read in readers.items()}
    assert totals == dict.fromkeys(readers, total)
    assert total > 0


def test_saving_keeps_a_link_and_the_files_mode_and_owner(profile, tmp_path):
    real, link = tmp_path / "real.pb.gz", tmp_path / "latest.pb.gz"
    real.touch(0o600)
    os.chown(real, 1234, 1234)
    link.symlink_to(real)
    profile.save(link)
    assert link.is_symlink()
    assert cli.is_pprof(real)
    assert (real.stat().st_mode & 0o777, real.stat().st_uid) == (0o600, 1234)


def test_a_full_disk_leaves_the_old_file_and_saves_elsewhere(busy_vm, tmp_path):
    small, spare = tmp_path / "small", tmp_path / "spare"
    small.mkdir()
    spare.mkdir()
    mount = f'mount -t tmpfs -o size=8k tmpfs {small} && echo old > {small}/cpu.pb.gz && exec "$@"'
    through = ["unshare", "--mount", "sh", "-c", mount, "sh"]
    arguments = ["record", "-p", busy_vm.pid, "-o", small / "cpu.pb.gz"]
    recording = cli.start(*arguments, through=through, env=os.environ | {"TMPDIR": str(spare)})
    cli.wait_until_sampling(recording.pid)
    # It keeps the namespace, and so the small disk, after the recording has ended.
    script = f"cd {small}; head -c 4096 /dev/zero > filler; echo full; read _; ls -A; cat cpu*"
    inside = ["nsenter", "--mount", "--target", str(recording.pid), "sh", "-c", script]
    with subprocess.Popen(
        inside, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as shell:
        assert shell.stdout.readline() == "full\n"
        recording.terminate()
        result = cli.finish(recording)
        assert shell.communicate("\n")[0].split() == ["cpu.pb.gz", "filler", "old"]

    assert result.returncode == 1
    assert "No space left on device" in result.stderr
    (rescued,) = spare.iterdir()
    assert f"wrote {rescued}" in result.stderr
    assert cli.is_pprof(rescued)
