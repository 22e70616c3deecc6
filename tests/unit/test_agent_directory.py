"""Which files the directory exporter writes and removes."""

import os

import beamprof
import pytest
from support.agents import START_NS, made_profile

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")


def test_the_oldest_files_go_and_no_others(tmp_path):
    strangers = [tmp_path / name for name in ("beamprof-20200101-000000.pb.gz", "notes.txt")]
    left_by_a_crash = tmp_path / ".beamprof-0123456789abcdef.tmp"
    for path in (*strangers, left_by_a_crash):
        path.write_bytes(bytes(10_000))
        os.utime(path, (0, 0))

    def ours():
        return sorted(set(tmp_path.iterdir()) - set(strangers))

    starts = [START_NS + second * 10**9 for second in range(40)]
    for half in (starts[:20], starts[20:]):
        exporter = beamprof.DirectoryExporter(tmp_path, max_size=5000)
        for start in half:
            exporter.export(made_profile(20, start_ns=start))
            assert sum(path.stat().st_size for path in ours()) <= 5000
    assert sum(path.stat().st_size for path in ours()) > 4000
    assert [beamprof.Profile.load(it).start_ns for it in ours()] == starts[-len(ours()) :]
    assert ours()[-1].name == "beamprof-20270115T080039.000Z.pb.gz"
    assert all(path.exists() for path in strangers)

    before = ours()
    with pytest.raises(beamprof.ExportError, match="Raise output_max_size"):
        exporter.export(made_profile(2000))
    assert ours() == before


def test_no_file_is_overwritten_and_a_removed_directory_comes_back(tmp_path):
    exporter = beamprof.DirectoryExporter(tmp_path / "new/deep")
    (tmp_path / "new/deep").rmdir()
    exporter.export(made_profile())
    exporter.export(made_profile())
    assert len(list(tmp_path.glob("new/deep/*.pb.gz"))) == 2
