"""Odd names in folded stacks and in the SVG."""

from xml.etree import ElementTree

import beamprof
import pytest
from support import cli, profiles


def test_folded_stacks_keep_odd_names_in_one_field(tmp_path):
    profile = profiles.mixed()
    profile.save(tmp_path / "cpu.folded")
    stacks = cli.folded(tmp_path / "cpu.folded")
    assert stacks.total() == profile.counters.samples
    hottest = max((stack for stack in stacks if "odd_names:'Ωμέγα'/2" in stack), key=stacks.get)
    assert hottest[0] == "odd_names:forever/1"
    assert hottest[-2:] == (r"odd_names:'a\x3Bb <i>\n\e[2J'/1", "odd_names:'Ωμέγα'/2")


def test_control_characters_in_a_native_name_stay_text(tmp_path):
    sample = beamprof.Sample((beamprof.Frame("a\nb\x1b\u2028", "native"),), {}, 3)
    beamprof.Profile(
        samples=(sample,), counters=beamprof.Counters(), start_ns=0, duration_ns=1, period_ns=1
    ).save(tmp_path / "cpu.folded")
    assert (tmp_path / "cpu.folded").read_text() == "a\\nb\\x1b\\u2028 3\n"


@pytest.mark.parametrize("name", ["ends in 12", "ends in 1.5", "# comment", " ", "a;b"])
def test_no_name_is_taken_for_a_count_or_a_comment(name, tmp_path):
    profiles.made_up({(name,): 3, ("other",): 1}).save(tmp_path / "cpu.svg")
    titles = [it.text for it in ElementTree.parse(tmp_path / "cpu.svg").findall(".//{*}title")]
    assert f"{name} (3 samples, 75.00%)" in [it.encode().decode("unicode_escape") for it in titles]
