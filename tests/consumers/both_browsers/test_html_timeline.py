"""The HTML report's timeline, in Chromium and in Firefox, against the profile's own cut by time."""

import dataclasses
import random
import re

import pytest
from beamprof._model.profile import profile_of, tables_of
from support import browser, cli, nights, pages, profiles
from support.browser import click_box, details, expected, listed, rows
from support.pages import erlang, event, gauge, labels, native, sample

CART = labels(pid="<0.91.0>", name="cart")
STALLED = [*[native("md5")] * 3, erlang("crypto:hash/2", 610), erlang("cart:sign/1", 42)]
SPANS = ((0, 60), (80, 100))


def ticks(start, end, per_second):
    return [start + (n + 0.5) / per_second for n in range((end - start) * per_second)]


def incident():
    """Half a core throughout, one more in GC from 30 s to 32 s, a stall, a gap and an exit."""
    steady, spike = ticks(0, 60, 50) + ticks(80, 100, 50), ticks(30, 32, 100)
    seconds = [*range(61), *range(80, 101)]
    hostile = labels(pid="<0.5.0>", name=profiles.HOSTILE_PROCESS)
    return pages.profile(
        [
            sample(["cart:total/1", "cart:loop/0"], CART, len(steady), steady),
            sample(["audit:sort/1"], labels("gc", pid="<0.92.0>", name="audit"), 200, spike),
        ],
        SPANS,
        [
            event("start", -500),
            event("stall", 45, 0.8, CART, STALLED),
            event("stall", 45.9, 0.1, hostile, [erlang(profiles.HOSTILE_FUNCTION)]),
            event("exit", 99.5, labels={"beamprof.signal": 9}),
        ],
        [
            gauge("memory.resident", "bytes", [(it, 10**8 + it * 10**6) for it in seconds]),
            gauge("process.mailbox", "count", [(it, it * 1000) for it in range(40, 60)], CART),
            gauge("process.mailbox", "count", [(it, 7) for it in range(20)], hostile),
            gauge("schedulers.queue", "count", [(it, 0) for it in seconds]),
            gauge("cgroup.throttled", "nanoseconds", [(it, it * 25 * 10**7) for it in seconds]),
        ],
    )


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "report.html"
    incident().save(path)
    return path


@pytest.fixture
def page(tab, report):
    with browser.visited(tab, report) as opened:
        yield opened


def point(page, across, lane=0):
    box = page.locator(".lane canvas").nth(lane).bounding_box()
    return box["x"] + across * box["width"], box["y"] + box["height"] / 2


def readings(page, across, lane=0):
    page.mouse.move(*point(page, across, lane))
    return page.inner_text("#tooltip").split("\n", 1)[1].split()


def chosen_part(page, profile):
    """The profile's own cut of the time that the address names."""
    since, until = re.search(r"time=(\d+)-(\d+)", page.evaluate("location.hash")).groups()
    return profile_of(tables_of(profile).between(int(since) * 10**6, int(until) * 10**6))


def test_it_shows_cpu_by_activity_the_gauges_and_the_gap(page):
    assert page.inner_text("#when") == "2026-03-04 22:10:00 to 22:11:40 (100.0 s), EST"
    assert page.locator("#ticks span").all_inner_texts()[:2] == ["22:10:15", "22:10:30"]
    assert readings(page, 0.1) == readings(page, 0.9) == ["erlang", "0.5", "cores"]
    assert readings(page, 0.31) == ["erlang", "0.5", "cores", "gc", "1", "cores"]
    filled = """(canvas, across) => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        const { data } = copy.getImageData(across * canvas.width, 0, 1, canvas.height);
        return data.filter((it, at) => at % 4 === 3 && it).length / canvas.height;
    }"""
    heights = [page.locator("#load canvas").evaluate(filled, it) for it in (0.1, 0.31, 0.7)]
    assert heights == pytest.approx([1 / 3, 1, 0], abs=0.03)

    assert " ".join(readings(page, 0.7)) == "Not recorded: 22:11:00 to 22:11:20 (20.0 s)"
    gap = page.locator("#gaps span").bounding_box()
    edges = [point(page, across)[0] for across in (0.6, 0.8)]
    assert [gap["x"], gap["x"] + gap["width"]] == pytest.approx(edges, abs=1.5)
    memory = page.locator("#gauges canvas").first
    assert memory.evaluate(filled, 0.7) == 0 < memory.evaluate(filled, 0.5)

    assert readings(page, 0.5, lane=1) == ["Resident", "memory", "150.0", "MB"]
    assert " ".join(readings(page, 0.5, lane=2)) == "Mailbox of cart <0.91.0> 50,000"
    assert profiles.HOSTILE_PROCESS_AS_TEXT in " ".join(readings(page, 0.1, lane=2))
    page.click("#all-gauges")
    assert page.locator("#gauges p").all_inner_texts()[1:] == [
        "Longest mailboxes up to 59,000 (Mailbox of cart <0.91.0>)",
        "Run queues up to 0",
        "Throttled by its cgroup up to 250 ms/s",
    ]


def test_a_drag_narrows_every_table_and_the_graph(page):
    browser.drag(page, point(page, 0.325), point(page, 0.295))
    part = chosen_part(page, incident())
    assert part.counters.samples == pytest.approx(350, abs=20)
    assert listed(page) == expected(part)
    share = f"{200 / part.counters.samples:.1%}"
    assert rows(page, "#activities")[1][1] == share
    assert rows(page, "#processes")[0] == ["audit <0.92.0>", share]
    click_box(page, 1, 0.1)
    assert details(page) == ("audit:sort/1", 200, 200)

    page.click("#zoom-time")
    page.reload()
    assert listed(page) == expected(part)
    assert readings(page, 0.5)[3] == "gc"
    page.click("#processes >> text=cart")
    assert "gc" not in readings(page, 0.5)
    page.mouse.click(*point(page, 0.5))
    assert page.inner_text("#showing") == "4,000 of 4,200 samples"


def test_keys_choose_a_time_too(page):
    for key in ("ArrowRight", "ArrowRight", "Shift+ArrowRight"):
        page.press("#lanes", key)
    assert page.inner_text("#filters").endswith("22:10:05 to 22:10:15 (10.0 s)")
    assert page.inner_text("#showing") == "500 of 4,200 samples"


def test_a_click_on_a_stall_shows_its_stack(page):
    marks = page.locator("#marks button")
    assert marks.count() == 2
    assert marks.last.get_attribute("title") == "22:11:39 shop@web1 was killed by SIGKILL"
    box = marks.first.bounding_box()
    assert box["x"] + box["width"] / 2 == pytest.approx(point(page, 0.45)[0], abs=1.5)
    marks.first.click()
    assert "cart <0.91.0> held a scheduler for 800 ms" in page.inner_text("#details")
    stack = page.locator("#details .stack td").all_text_contents()
    assert stack == [
        "md5 \N{MULTIPLICATION SIGN} 3",
        "crypto:hash/2 crypto.erl:610",
        "cart:sign/1 cart.erl:42",
    ]
    page.click("text=Show only its time")
    assert page.inner_text("#showing") == "40 of 4,200 samples"

    page.click("#details .choice >> nth=1")
    assert profiles.HOSTILE_FUNCTION in page.text_content("#details .stack")
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_findings_come_first_and_lead_to_their_time(tab, tmp_path):
    night = nights.night(
        nights.work("web", "shop:serve/1", 0, 1800, cores=0.1),
        nights.work(profiles.HOSTILE_PROCESS, "shop:crunch/2", 720, 723, cores=2),
        nights.event("exit", 1799, signal=9),
        seconds=1800,
    )
    nights.write(tmp_path / "night", night, interval=600)
    assert cli.run("report", "night", "-o", "night.html", cwd=tmp_path).returncode == 0
    with browser.visited(tab, tmp_path / "night.html") as page:
        spike, killed = page.locator("#findings li").all_text_contents()
        assert spike.startswith("22:12:00")
        assert profiles.HOSTILE_PROCESS_AS_TEXT in spike
        assert "killed by SIGKILL" in killed
        assert page.locator("#findings").bounding_box()["y"] < 50

        assert next(iter(listed(page))) == "shop:serve/1"
        page.click("#findings button >> nth=0")
        assert details(page) == ("shop:crunch/2", 120, 120)
        assert "(10.0 min)" in page.inner_text("#when")
        page.click("#findings button >> nth=1")
        assert "shop@host was killed by SIGKILL" in page.inner_text("#details")


def test_thinned_times_and_samples_without_any_are_cut_as_the_profile_cuts_them(tab, tmp_path):
    chance = random.Random(1)
    thinned = [
        sample([f"m:f{n}/0"], CART, 7000 + n, sorted(chance.uniform(0, 100) for _ in range(9)))
        for n in range(100)
    ]
    mixed = pages.profile([*thinned, sample(["old:file/0"], CART, 1000)])
    mixed.save(tmp_path / "report.html")
    with browser.visited(tab, tmp_path / "report.html") as page:
        browser.drag(page, point(page, 0.2), point(page, 0.6))
        assert listed(page) == expected(chosen_part(page, mixed))
        assert "1,000 samples without a time" in page.inner_text("#timeline-note")


def test_an_idle_node_has_its_gauges_and_an_old_file_no_timeline(tab, tmp_path):
    dataclasses.replace(incident(), samples=()).save(tmp_path / "idle.html")
    with browser.visited(tab, tmp_path / "idle.html") as page:
        browser.drag(page, point(page, 0.2), point(page, 0.6))
        assert readings(page, 0.5, lane=1) == ["Resident", "memory", "150.0", "MB"]
        profiles.made_up({("m:a/0",): 5}).save(tmp_path / "idle.html")
        page.reload()
        assert page.is_hidden("#timeline")
        assert listed(page) == {"m:a/0": (5, 5)}
