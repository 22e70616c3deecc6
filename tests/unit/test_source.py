"""`report --list` and `--source`, on made-up profiles."""

import os

import beamprof
import pytest
from support import cli
from support.profiles import made_up

SOURCE = """-module(shop).

total(Items) ->
    lists:sum([price(It) || It <- Items]).

price(0) -> 0;
price(Item) ->
    Item * 31 rem 4001. % the hot line
"""
TOMORROW = 4 * 10**9


def listed(directory, *options, file="src/shop.erl", function="shop:price/1", line=8):
    caller = beamprof.Frame("shop:total/1", "beam", file, 4)
    stacks = {(beamprof.Frame(function, "beam", file, line), caller): 75, (caller,): 25}
    made_up(stacks, start=TOMORROW).save(directory / "cpu.pb.gz")
    return cli.run("report", "cpu.pb.gz", *options, cwd=directory)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/src/shop.erl").write_text(SOURCE)
    return tmp_path / "project/src/shop.erl"


def test_each_line_has_its_self_and_total_share(source, tmp_path):
    shown = listed(tmp_path, "--list", "shop:*", "--source", "project").stdout
    assert " 75.0%  75.0%      8      Item * 31 rem 4001. % the hot line\n" in shown
    assert "                   6  price(0) -> 0;\n" in shown
    assert " 25.0% 100.0%      4      lists:sum(" in shown
    assert "Warning" not in shown


def test_without_source_it_lists_line_numbers(tmp_path):
    shown = listed(tmp_path, "--list", "shop:price").stdout
    assert "was not found" in shown
    assert " 75.0%  75.0%      8\n" in shown


def test_source_that_has_changed_is_marked(source, tmp_path):
    os.utime(source, (TOMORROW + 60,) * 2)
    assert "has changed since" in listed(tmp_path, "--list=shop:price", "--source=.").stdout
    source.write_text("\n" * 4 + SOURCE)
    shown = listed(tmp_path, "--list=shop:price", "--source=.").stdout
    assert "has changed since" in shown
    assert " 75.0%  75.0%      8\n" in shown


def test_a_near_name_is_suggested(tmp_path):
    result = listed(tmp_path, "--list", "Shop:prize")
    assert result.returncode == 1
    assert "Did you mean shop:price/1" in result.stderr


def test_the_page_has_source_only_when_asked(source, tmp_path):
    listed(tmp_path, "-o", "without.html", file=str(source))
    listed(tmp_path, "-o", "with.html", "--source", "project", file=str(source))
    assert "the hot line" not in (tmp_path / "without.html").read_text()
    assert "the hot line" in (tmp_path / "with.html").read_text()


@pytest.mark.parametrize("name", ["key", "key.txt", "link.erl", "pipe.erl", "prod.exs", "a\0.erl"])
def test_a_profile_cannot_have_another_file_shown(name, tmp_path):
    for it in ("key", "key.txt", "prod.exs"):
        (tmp_path / it).write_text("import Config\nhunter2\n")
    (tmp_path / "link.erl").symlink_to("key.txt")
    os.mkfifo(tmp_path / "pipe.erl")
    options = "--list", "(file)", "--source", ".", "-o", "page.html"
    result = listed(tmp_path, *options, file=f"{tmp_path}/{name}", function="(file)", line=2)
    assert "was not found" in result.stdout
    assert "hunter2" not in result.stdout + (tmp_path / "page.html").read_text()
