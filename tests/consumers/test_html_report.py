"""The HTML report, used in a real browser and checked against the profile."""

import dataclasses
import random
import re
from collections import Counter

import beamprof
import pytest
from support import browser, builds, cli, profiles
from support.browser import click_box, color_at, details, expected, listed, rows
from support.profiles import made_up
from support.stacks import count, within


@pytest.fixture(scope="module")
def report(profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "report.html"
    profile.save(path)
    return path


@pytest.fixture
def page(chromium, report):
    with browser.opened(chromium, report) as opened:
        yield opened


def below(profile, *path):
    """The samples of each function that the path from the root leads to."""
    found = Counter()
    for sample in profile.samples:
        names = tuple(frame.function for frame in reversed(sample.stack))
        if names[: len(path)] == path and len(names) > len(path):
            found[names[len(path)]] += sample.count
    return found


def test_the_figures_are_those_of_the_profile(page, profile):
    total = profile.counters.samples
    assert page.inner_text("#showing") == f"{total:,} samples"
    page.click("#show-facts")
    facts = dict(re.findall(r"(\w+)\n(.+)", page.inner_text("#facts dl")))
    assert (facts["Samples"], facts["Lost"]) == (f"{total:,}", f"{profile.counters.lost:,}")
    assert facts["Failed"].split()[0] == f"{sum(profile.counters.failed.values()):,}"
    page.keyboard.press("Escape")

    assert listed(page) == expected(profile)
    by_name = {name: cells for *cells, name, _ in rows(page, "#functions")}
    in_leaf = count(within(profile, "chain:leaf/1"))
    assert float(by_name["chain:leaf/1"][1][:-1]) == pytest.approx(100 * in_leaf / total, abs=0.051)
    lines = {name: line for _, _, name, line in rows(page, "#functions")}
    assert lines["ets:lookup/2"] == f"from workloads.erl:{builds.line_of('workloads.erl', '[Row]')}"
    page.click("#functions th >> text=Total")
    totals = [total for _, total in listed(page).values()]
    assert totals == sorted(totals, reverse=True)

    page.click("#list-native")
    native = listed(page)
    assert native.items() <= expected(profile, ("native", "kernel")).items()
    assert "kitchen::cook(unsigned long)" in native

    page.click("#activities >> text=native libraries")
    assert listed(page).keys() != native.keys()
    in_nifs = profile.filter(activity="nif").counters.samples
    assert page.inner_text("#showing") == f"{in_nifs:,} of {total:,} samples"


def test_a_process_row_filters_the_graph_and_the_table(page, profile):
    page.click("#processes >> text=chain:run/0")
    both = profile.filter(process="chain:run/0")
    assert listed(page) == expected(both)

    pid = both.samples[0].labels["beam.process.pid"]
    page.click(f"#processes .member >> text={pid}")
    one = profile.filter(process=pid)
    assert one.counters.samples < both.counters.samples
    assert listed(page) == expected(one)
    click_box(page, 1, 0.5)
    assert details(page)[:2] == below(one).most_common(1)[0]

    page.click("#filters button >> nth=0")
    assert listed(page) == expected(profile)


def test_a_click_zooms_and_shows_the_file_and_line(page, profile):
    total, roots = profile.counters.samples, below(profile)
    name = "odd_names:forever/1"
    wider = sum(samples for samples in roots.values() if samples > roots[name])
    click_box(page, 1, (wider + roots[name] / 2) / total)
    name = details(page)[0]  # Another may be exactly as wide.
    assert details(page)[1] == roots[name] == roots["odd_names:forever/1"]
    outermost = [it.stack[-1] for it in profile.samples if it.stack[-1].function == name]
    place = f"{outermost[0].file.rpartition('/')[2]}:{outermost[0].line}"
    assert place in page.text_content("#details")

    # It now fills the width, and so does its one callee.
    click_box(page, 2, 0.02)
    assert details(page)[:2] == below(profile, name).most_common(1)[0]
    page.click("#reset")
    click_box(page, 1, 0.02)
    assert details(page)[1] == max(roots.values())


def test_search_counts_samples_and_dims_the_rest(page, profile):
    page.fill("#search", "CHAIN:")
    found = profile.filter(function="chain:*").counters.samples
    assert f" · {found:,} samples" in page.inner_text("#matches")
    assert listed(page) == {k: v for k, v in expected(profile).items() if k.startswith("chain:")}
    opacities = [color_at(page, 1, (step + 0.5) / 40)[3] for step in range(40)]
    bright = sum(opacity > 128 for opacity in opacities) / 40
    assert bright == pytest.approx(found / profile.counters.samples, abs=0.08)
    page.fill("#search", "(no such[")
    assert page.inner_text("#matches") == "No match"


def test_the_keyboard_alone_zooms_inverts_folds_searches_and_filters(page, profile):
    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    def tab_to(selector):
        for _ in range(30):
            press("Tab")
            if page.locator(f"{selector}:focus-within").count():
                return
        raise AssertionError(f"Tab never reaches {selector}")

    tab_to("#graph")
    widest = [samples for _, samples in below(profile).most_common(2)]
    press("ArrowDown")
    assert details(page)[1] == widest[0]
    press("ArrowRight", "Enter")
    assert details(page)[1] == widest[1]
    assert page.is_enabled("#reset")
    press("Escape")
    assert page.is_disabled("#reset")

    press("i")
    for native in (True, False):
        top = profile.top(6, native=native)
        press("ArrowDown")
        for function in top[:5]:
            assert details(page)[1] == function.own
            press("ArrowRight")
        press("Escape", "n")

    press("/", "l", "e", "a", "f", "/")
    assert list(listed(page)) == ["chain:leaf/1"]
    press("Escape")
    tab_to("#processes tbody")
    press("ArrowDown", "Enter")
    assert " of " in page.inner_text("#showing")
    assert page.locator("#processes tr:nth-child(2).chosen:focus-within").count() == 1


def test_each_process_row_keeps_what_its_filter_keeps(page, profile):
    total = profile.counters.samples
    names = page.locator("#processes .choice .code").all_text_contents()
    printable = [it for it in names if it not in ("(no process)", profiles.HOSTILE_PROCESS_AS_TEXT)]
    assert len(printable) >= 4
    for name in printable:
        page.locator("#processes .choice .code").get_by_text(name, exact=True).first.click()
        kept = profile.filter(process=name)
        assert page.inner_text("#showing") == f"{kept.counters.samples:,} of {total:,} samples"
        page.click("#list-erlang")
        assert listed(page) == expected(kept)


def test_literals_are_explained_and_bytes_are_not_time(chromium, tmp_path):
    scans = made_up({("m:a/0",): 500}, mode="growth", labels={"beam.activity": "literals"})
    dataclasses.replace(scans, period_ns=4096).save(tmp_path / "report.html")
    with browser.opened(chromium, tmp_path / "report.html") as page:
        assert "persistent_term:put/2" in page.inner_text("#findings .hint")
        assert "500 samples · 2.0 MB" in page.inner_text("#details")
        assert not re.search(r"(?i)\btime\b|wall|cores", page.inner_text("body"))


def test_names_stay_text(page):
    assert profiles.HOSTILE_FUNCTION in listed(page)
    page.get_by_text(profiles.HOSTILE_PROCESS_AS_TEXT).first.click()
    assert details(page)[0] == profiles.HOSTILE_FUNCTION
    assert r"</script><b>$data;\x1b[2J.erl" in page.text_content("#details")
    page.hover("#graph canvas", position={"x": 20, "y": 2.5 * browser.ROW_PIXELS})
    assert "hostile_names:'<!--<script>&amp; 12'/1" in page.inner_text("#tooltip")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_each_language_has_its_colour_in_both_themes(chromium, tmp_path):
    frames = [
        beamprof.Frame("do_syscall_64", "kernel"),
        beamprof.Frame("write", "native"),
        beamprof.Frame("shop/cart.total", "beam", "src/shop/cart.gleam", 1),
        beamprof.Frame("anonymous fn/2 in Shop.Cart.total/1", "beam"),
        beamprof.Frame("'my app':run/0", "beam"),
    ]
    made_up({tuple(frames): 1}).save(tmp_path / "report.html")
    with browser.opened(chromium, tmp_path / "report.html", color_scheme="dark") as page:
        read = "all => all.map(it => [it.textContent, getComputedStyle(it.firstChild).background])"
        seen = []
        for _ in ("dark", "light"):
            legend = page.locator("#legend li").evaluate_all(read)
            assert [it for it, _ in legend] == ["Erlang", "Elixir", "Gleam", "Native", "Kernel"]
            for depth, (_, color) in enumerate(legend, 1):
                seen.append([int(it) for it in re.findall(r"\d+", color)[:3]])
                assert color_at(page, depth, 0.9)[:3] == pytest.approx(seen[-1], abs=2)
            page.click("#theme")
        assert len(set(map(tuple, seen))) == 10
        assert sum(seen[0]) < sum(seen[5])


def test_an_idle_recording_gives_a_page_that_says_so(chromium, new_vm, tmp_path):
    vm, outputs = new_vm(), ["-o", tmp_path / "idle.html", "-o", tmp_path / "idle.svg"]
    assert cli.run("record", "-p", vm.pid, "-d", "0.1", "--process", "x", *outputs).returncode == 0
    with browser.opened(chromium, tmp_path / "idle.html") as page:
        page.press("#graph", "ArrowDown")
        page.press("#graph", "Enter")
        assert page.inner_text("#graph") == "No samples"
    assert "No samples" in (tmp_path / "idle.svg").read_text()


def test_100000_stacks_add_no_elements_to_the_page(chromium, tmp_path):
    choose = random.Random(1).choices
    names, stacks = [f"module_{n % 50}:function_{n}/1" for n in range(5000)], {}
    while len(stacks) < 100_000:
        stacks[(*choose(names, k=2), *choose(names[:4], k=4))] = 1
    large = made_up(stacks)
    large.save(tmp_path / "large.html")
    with browser.opened(chromium, tmp_path / "large.html") as page:
        click_box(page, 1, 0.01)
        assert details(page)[1] == max(below(large).values())
        assert page.locator("*").count() < 4000


def test_the_svg_opens_and_keeps_names_as_text(chromium, profile, tmp_path):
    profile.save(tmp_path / "cpu.svg")
    with browser.opened(chromium, tmp_path / "cpu.svg") as page:
        titles = page.locator("#frames title").all_text_contents()
    function = profiles.HOSTILE_FUNCTION
    samples = count(within(profile, function))
    assert any(it.startswith(f"{function} ({samples:,} ".replace(";", r"\x3B")) for it in titles)


def test_a_comparison_gives_the_verdicts_of_the_table_and_colours_them(chromium, tmp_path):
    old = {"grew": 500, "shrank": 400, "gone": 300, "steady": 3000, "wobbled": 100}
    new = {"grew": 5900, "shrank": 300, "steady": 6010, "wobbled": 215}
    for name, counts, seconds in [("old", old, 10), ("new", new, 20)]:
        stacks = {(f"m:{function}/0", f"m:via_{function}/0"): n for function, n in counts.items()}
        made_up(stacks, seconds, rate=1000).save(tmp_path / f"{name}.pb.gz")
    table = cli.run("diff", "old.pb.gz", "new.pb.gz", cwd=tmp_path).stdout
    cli.run("diff", "old.pb.gz", "new.pb.gz", "-o", "diff.html", cwd=tmp_path)

    with browser.opened(chromium, tmp_path / "diff.html") as page:
        shown = [row for row in rows(page, "#functions") if row[0] != "0.0" or "callees" in row[5]]
        as_text = [
            " ".join([*row[:4], row[5], row[4]]).replace("\N{MINUS SIGN}", "-") for row in shown
        ]
        assert as_text == [" ".join(it.split()) for it in table.splitlines() if "  m:" in it]
        assert {row[5] for row in shown} >= {"more", "less", "more in callees", "noise"}
        assert page.inner_text("#headline") == table.splitlines()[-1]

        def tint(across):
            red, _, blue, _ = color_at(page, 2, across)
            return "red" if red > blue + 50 else "blue" if blue > red + 50 else "grey"

        assert [tint(across) for across in (0.3, 0.7, 0.97)] == ["grey", "red", "blue"]
        page.click("#old-widths")
        click_box(page, 2, 0.94)
        assert "m:gone/0" in page.inner_text("#details h2")
        assert "30.0 → 0.0 ms/s (less)" in page.inner_text("#details")
