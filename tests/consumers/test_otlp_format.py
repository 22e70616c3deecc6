"""What an OTLP request holds."""

import hashlib
import re
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from beamprof import Frame
from beamprof._formats.otlp import encode
from support import otlp
from support.agents import START_NS, made_profile
from support.vm import Variant, Vm


def request_of(profile):
    return otlp.Request.FromString(encode(profile))


@pytest.fixture(scope="module")
def recording(code_for, nif_library, tmp_path_factory):
    """With Erlang, native, inlined and kernel frames."""
    with Vm(Variant(28).erl, code_for(28)) as vm:
        vm.load_nif(nif_library)
        vm.start("chain", "run")
        vm.start("workloads", "dirty_nif")
        vm.start("workloads", "file_write", f'"{tmp_path_factory.mktemp("written") / "file"}"')
        return vm.record(3000)


def test_a_saved_recording_conforms_and_has_every_stack_and_label(recording, tmp_path):
    recording.save(tmp_path / "cpu.otlp.pb")
    request = otlp.Request.FromString((tmp_path / "cpu.otlp.pb").read_bytes())
    otlp.assert_conforms(request, tmp_path)

    sent, wanted = Counter(), Counter()
    for row in otlp.rows(request):
        assert not row.values
        assert "process.pid" not in row.labels
        labels = row.labels | {"process.pid": row.resource["process.pid"]}
        sent[tuple(row.lines), frozenset(labels.items())] += row.count
    for sample in recording.samples:
        lines = tuple((it.function, it.file or "", it.line or 0) for it in sample.stack)
        wanted[lines, frozenset(sample.labels.items())] += sample.count
    assert sent == wanted

    strings = request.dictionary.string_table
    (profile,) = request.resource_profiles[0].scope_profiles[0].profiles
    types = [profile.sample_type, profile.period_type]
    assert [(strings[it.type_strindex], strings[it.unit_strindex]) for it in types] == [
        ("samples", "count"),
        ("cpu", "nanoseconds"),
    ]
    assert (profile.time_unix_nano, profile.period) == (recording.start_ns, recording.period_ns)


def test_frame_types_and_build_ids(recording, nif_library):
    locations = [it for row in otlp.rows(request_of(recording)) for it in row.locations]
    assert {it.attributes["profile.frame.type"] for it in locations} == {"beam", "native", "kernel"}
    assert all(it.attributes["profile.frame.type"] == "native" for it in locations if it.binary)

    content = nif_library.read_bytes()
    digest = hashlib.sha256(content[:4096] + content[-4096:] + len(content).to_bytes(8, "big"))
    notes = subprocess.check_output(["readelf", "--notes", nif_library], text=True)
    in_nif = next(it for it in locations if Path(it.binary) == nif_library)
    assert in_nif.address
    assert in_nif.binary_attributes == {
        "process.executable.build_id.htlhash": digest.hexdigest()[:32],
        "process.executable.build_id.gnu": re.search(r"Build ID: (\w+)", notes)[1],
    }


def test_inlined_frames_share_a_location_and_markers_have_a_known_type(tmp_path):
    native = {"binary": "/lib/x.so", "binary_hash": "ab" * 16, "address": 0x40}
    stack = (
        Frame("inner", "native", inlined=True, **native),
        Frame("outer", "native", **native),
        Frame("[unwind failed: no rule]", "marker"),
        Frame("shop:main/0", "beam"),
        Frame("[truncated]", "marker"),
    )
    profile = made_profile()
    request = request_of(replace(profile, samples=(replace(profile.samples[0], stack=stack),)))
    otlp.assert_conforms(request, tmp_path)
    (row,) = otlp.rows(request)
    assert [(len(it.lines), it.attributes["profile.frame.type"]) for it in row.locations] == [
        (2, "native"),
        (1, "native"),
        (1, "beam"),
        (1, "beam"),
    ]


def test_one_missing_timestamp_turns_all_of_its_vm_to_values(tmp_path):
    profile = made_profile(stacks=3)
    first, second, third = profile.samples
    other_vm = replace(third, resource={"process.pid": 43})
    samples = (first, replace(second, timestamps_ns=second.timestamps_ns[:1]), other_vm)
    request = request_of(replace(profile, samples=samples))
    otlp.assert_conforms(request, tmp_path)
    shapes = [(row.values, len(row.times)) for row in otlp.rows(request)]
    assert shapes == [([3], 0), ([3], 0), ([], 3)]


def test_equal_samples_merge_and_times_stay_within_the_profile(tmp_path):
    profile = made_profile(count=1)
    (sample,) = profile.samples
    samples = tuple(replace(sample, timestamps_ns=(it,)) for it in (START_NS + 10**9, START_NS - 1))
    request = request_of(replace(profile, samples=samples))
    otlp.assert_conforms(request, tmp_path)
    assert [row.times for row in otlp.rows(request)] == [[START_NS, START_NS + 10**9 - 1]]


def test_the_checks_can_fail(tmp_path):
    request = request_of(made_profile())
    request.dictionary.function_table.append(request.dictionary.function_table[1])
    faults = ["duplicate in function_table", "orphan in function_table"]
    assert otlp.duplicates_and_orphans(request) == faults
    request.dictionary.string_table.append("samples")
    with pytest.raises(AssertionError, match="duplicate string"):
        otlp.assert_conforms(request, tmp_path)
