"""The HTML report keeps its view and stays readable, in Chromium and in Firefox."""

from types import SimpleNamespace

import pytest
from beamprof._reports import html
from support import browser, pages
from support.browser import click_box, color_at, details, expected, listed, rows
from support.diffs import diff

PANELS = ("#graph", "#functions .scroll", "#processes .scroll")
HOTTEST = "code:load/1"
MATCH_COLOR = [255, 95, 208, 255]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("html") / "report.html"
    pages.like_dialyzer().save(path)
    return path


@pytest.fixture
def page(tab, report):
    with browser.visited(tab, report, (1280, 720)) as opened:
        yield opened


def look(page):
    """All that a reader sees: the text, what is pressed, the offsets, and the graph's pixels."""
    read = """panels => [
        document.querySelector("main").innerText,
        [...document.querySelectorAll("input")].map(it => it.value),
        [...document.querySelectorAll("[aria-pressed=true]")].map(it => it.textContent),
        panels.map(it => Math.round(document.querySelector(it).scrollTop)),
        document.querySelector("#graph canvas").toDataURL(),
    ]"""
    return browser.settled(page).evaluate(read, PANELS)


def offsets(page):
    return look(page)[3]


def scroll_down(page):
    page.evaluate("all => all.forEach(it => document.querySelector(it).scrollTop = 400)", PANELS)
    assert offsets(page) == [400, 400, 400]


def is_in_view(page, selector):
    inside = """it => {
        const { top, bottom, right } = it.getBoundingClientRect();
        return top > -1 && bottom < innerHeight + 1 && right < innerWidth + 1;
    }"""
    return page.locator(selector).evaluate(inside)


def lines_of_text(page, selector):
    """On how many lines each name stands, or 0 if its cell does not hold all of it."""
    count = """names => names.slice(0, 6).map(name => {
        const range = document.createRange();
        range.selectNodeContents(name);
        const [boxes, cell] = [[...range.getClientRects()], name.closest("td")];
        const right = Math.min(cell.getBoundingClientRect().right, innerWidth);
        const isWhole = boxes.every(it => it.right <= right);
        return isWhole ? new Set(boxes.filter(it => it.width > 1).map(it => it.top)).size : 0;
    })"""
    return page.locator(selector).evaluate_all(count)


def test_the_address_holds_the_view_and_back_undoes_a_step(tab, report):
    with browser.visited(tab, report, (1280, 720)) as page:
        views = [look(page)]
        page.click("#activities >> text=erlang")
        views.append(look(page))
        page.locator("#search").press_sequentially("loa")
        views.append(look(page))
        click_box(page, 1, 0.95)
        views.append(look(page))
        assert len(set(map(str, views))) == 4

        address = page.evaluate("location.hash")
        page.reload()
        assert look(page) == views[-1]
        for view in reversed(views[:-1]):
            browser.go_back(page)
            assert look(page) == view
    with browser.visited(tab, report, (1280, 720), address) as elsewhere:
        assert look(elsewhere) == views[-1]


def test_an_address_with_nonsense_gives_a_page(tab, report):
    view = "#time=9-x&axis=5-1&zoom=a.99999~-3&frame=length&sort=No&by=x&event=7&function=%3Cb%3E"
    with browser.visited(tab, report, view=view) as page:
        assert details(page)[0] == HOTTEST
        assert page.inner_text("#filters") == "\N{MULTIPLICATION SIGN} no time of this recording"


def test_new_content_starts_at_its_top(page):
    scroll_down(page)
    page.click("#activities >> text=erlang")
    assert offsets(page) == [0, 0, 0]
    scroll_down(page)
    page.click("#invert")
    assert offsets(page) == [0, 400, 400]
    scroll_down(page)
    page.fill("#search", "anno")
    assert offsets(page) == [0, 0, 400]
    scroll_down(page)
    page.click("#functions th >> text=Total")
    assert offsets(page) == [400, 0, 400]


def test_undoing_a_search_an_inversion_or_a_fold_gives_the_page_as_it_was(page):
    page.click("#functions >> text=ets:lookup/2")
    page.evaluate("document.querySelector('#graph').scrollTop = 0")
    before = look(page)
    page.fill("#search", "anno_0/")
    assert offsets(page)[0] > 500
    page.press("#search", "Escape")
    assert look(page) == before

    click_box(page, 3, 0.85)
    assert details(page)[0] == "beam_load"
    zoomed = look(page)
    for control in ("#invert", "#fold"):
        page.click(control)
        assert look(page) != zoomed
        page.click(control)
        assert look(page) == zoomed


def test_names_and_lines_are_whole_at_1280_by_720(page):
    assert is_in_view(page, "main")
    for column in (3, 4):
        assert lines_of_text(page, f"#functions td:nth-child({column}) .code") == [1] * 6
    assert 0 not in lines_of_text(page, "#processes .code")


def test_a_comparison_has_names_at_1000_pixels(tab, tmp_path):
    old, new = pages.like_dialyzer(1), pages.like_dialyzer(2)
    assert diff(old, new, tmp_path, "-o", "diff.html").returncode == 0
    with browser.visited(tab, tmp_path / "diff.html", (1000, 720)) as page:
        assert set(lines_of_text(page, "#functions td .code")) <= {1, 2}
        assert page.locator("#functions th", has_text="Function").bounding_box()["width"] > 200
        assert page.is_hidden("#timeline")


def test_a_chosen_function_has_its_graph_and_details_in_view_at_800_pixels(tab, report):
    with browser.visited(tab, report, (800, 720)) as page:
        page.click("#functions >> text=ets:lookup/2")
        assert details(page)[0] == "ets:lookup/2"
        for selector in ("#flame", "#details", "#functions .chosen"):
            assert is_in_view(page, selector), selector


def test_samples_without_an_erlang_frame_are_listed_and_the_tab_stays(page):
    page.click("#activities >> text=scheduler")
    assert rows(page, "#functions")[0][:3] == ["69.0%", "69.0%", "[scheduler]"]
    assert listed(page) == expected(pages.like_dialyzer().filter(activity="scheduler"))
    page.click("#activities >> text=busy_wait")
    assert list(listed(page)) == ["[busy_wait]"]
    page.click("#list-native")
    page.click("#activities >> text=busy_wait")
    assert next(iter(listed(page))) == "beam_load"


@pytest.mark.parametrize(
    ("panel", "name"), [("#functions", HOTTEST), ("#processes", "code_server")]
)
def test_a_name_can_be_selected_without_choosing_its_row(page, panel, name):
    text = page.locator(f"{panel} .code").get_by_text(name, exact=True)
    box = text.bounding_box()
    middle = box["y"] + box["height"] / 2
    browser.drag(page, (box["x"] + 1, middle), (box["x"] + box["width"] - 1, middle))
    assert page.evaluate("getSelection().toString()") == name
    assert page.locator(".chosen").count() == 0

    page.click("#title")
    # Firefox's driver makes two single clicks of a double click.
    text.click()
    text.dispatch_event("click", {"detail": 2})
    page.wait_for_function("() => !location.hash")
    assert page.evaluate("getSelection().toString()") == name
    assert page.locator(".chosen").count() == 0


def test_narrow_frames_fill_the_row_and_open_on_a_click(page):
    page.click("#invert")
    assert all(color_at(page, 1, across)[3] > 100 for across in (0.1, 0.9, 0.95, 0.99))
    browser.point_at_box(page, 1, 0.99)
    assert "narrow frames" in page.inner_text("#tooltip")
    click_box(page, 1, 0.99)
    click_box(page, 1, 0.001)
    assert "compress_file_anno" in details(page)[0]


def test_matches_in_small_or_folded_frames_stand_out(page):
    def marked_pixels():
        """In the row that has the most, below the marks along the upper edge."""
        count = """(canvas, color) => {
            const { width, height } = canvas;
            const copy = new OffscreenCanvas(width, height).getContext("2d");
            copy.drawImage(canvas, 0, 0);
            const [wanted] = new Uint32Array(Uint8Array.from(color).buffer);
            const pixels = new Uint32Array(copy.getImageData(0, 0, width, height).data.buffer);
            const row = y => pixels.slice(y * width, (y + 1) * width).filter(it => it === wanted);
            return Math.max(...Array.from({ length: height - 4 }, (_, y) => row(y + 4).length));
        }"""
        return browser.settled(page).locator("#graph canvas").evaluate(count, MATCH_COLOR)

    assert marked_pixels() == 0
    # Each of its 300 frames is an eighth of a pixel wide.
    page.fill("#search", "ets:lookup")
    assert marked_pixels() > 25
    page.click("#fold")
    for folded in ("db_get_hash", "beam_load"):
        page.fill("#search", folded)
        assert marked_pixels() > 25


def test_a_wall_clock_page_finds_the_process_that_matters_and_marks_its_line(tab, tmp_path):
    def waits(stack, count, status="waiting", **process):
        return pages.sample(stack, pages.labels(status=status, **process), count)

    idle = [waits(["gen_server:loop/7"], 101, pid=f"<0.{n}.0>", name=f"sys_{n}") for n in range(50)]
    pool = [waits(["w:idle/0"], 101, pid=f"<0.{n}.0>", initial_call="w:init/1") for n in (70, 71)]
    call = [pages.erlang("gen:do_call/4", 262), "client:ask/1"]
    client = {"pid": "<0.60.0>", "name": "client"}
    busy = [
        waits(call, 90, waiting_for="<0.98.0>", waiting_for_name="db", **client),
        waits([pages.erlang("client:think/0", 9)], 10, "running", **client),
    ]
    pages.profile(idle + pool + busy, mode="wall").save(tmp_path / "wall.html")
    with browser.visited(tab, tmp_path / "wall.html") as page:
        names = page.locator("#processes .code").all_text_contents()
        assert names[:3] == ["client", "w:init/1", "sys_49"]
        page.fill("#find", " SYS_49")
        assert [it[0] for it in rows(page, "#processes")][1:] == ["sys_49 <0.49.0>"]
        page.fill("#find", "0.71.")
        page.click("#processes .member")
        assert page.inner_text("#showing").startswith("101 of")

        page.press("#find", "Escape")
        page.click("#processes >> text=client")
        lines = [line for *_, line in rows(page, "#functions")]
        assert lines[:2] == ["gen.erl:262 last marked line", "client.erl:9"]
        assert "A receive has no line of its own" in page.inner_text("#details")
        page.click("#processes >> text=Waits for")
        assert rows(page, "#processes") == [["db", "90.0%"], ["(none)", "10.0%"]]


def test_applications_and_supervisors_filter_like_processes(tab, tmp_path):
    def owned(name, count, application):
        labels = pages.labels(pid=f"<0.{count}.0>", name=name, supervisor=f"{name}_sup")
        return pages.sample([f"{name}:run/0"], labels | {"beam.application": application}, count)

    samples = [owned("cart", 50, "shop"), owned("pay", 30, "shop"), owned("log", 20, "kernel")]
    pages.profile(samples).save(tmp_path / "report.html")
    with browser.visited(tab, tmp_path / "report.html") as page:
        page.click("#processes >> text=Applications")
        assert rows(page, "#processes") == [["shop", "80.0%"], ["kernel", "20.0%"]]
        page.click("#processes td >> text=shop")
        assert list(listed(page)) == ["cart:run/0", "pay:run/0"]
        page.click("#processes >> text=Supervisors")
        assert rows(page, "#processes") == [["cart_sup", "62.5%"], ["pay_sup", "37.5%"]]


def test_source_stays_text_and_its_shares_follow_the_filters(tab, tmp_path):
    def at_line(line, count, activity):
        return pages.sample([pages.erlang("m:f/1", line)], pages.labels(activity), count)

    texts = {n: f"    step({n})," for n in range(1, 60)} | {50: "\t</script><b>hot()."}
    lines = [SimpleNamespace(number=number, text=text) for number, text in texts.items()]
    listing = SimpleNamespace(function="m:f/1", file="src/m.erl", note="It is newer.", lines=lines)
    profile = pages.profile([at_line(50, 75, "erlang"), at_line(2, 25, "gc")])
    (tmp_path / "report.html").write_bytes(html.encode(profile, [listing]))
    with browser.visited(tab, tmp_path / "report.html") as page:
        assert page.inner_text("#details .warning") == "It is newer."
        assert is_in_view(page, ".hottest")
        hottest = page.locator(".hottest td")
        assert hottest.all_text_contents() == ["75.0%", "50", "        </script><b>hot()."]
        page.click("#activities >> text=gc")
        assert hottest.all_text_contents() == ["100.0%", "2", "    step(2),"]


def test_a_column_sorts_both_ways_and_the_details_follow(page):
    for order in ("descending", "ascending"):
        page.click("#functions th >> text=Total")
        totals = [total for _, total in listed(page).values()]
        assert totals == sorted(totals, reverse=order == "descending")
        assert page.inner_text(f"th[aria-sort={order}]") == "Total"
        assert details(page)[0] == next(iter(listed(page))) != HOTTEST


def test_a_tooltip_ends_with_its_frame(page):
    for change in (lambda: page.keyboard.press("i"), lambda: page.mouse.wheel(0, 100)):
        browser.point_at_box(page, 0, 0.5)
        browser.point_at_box(page, 1, 0.1)
        assert page.is_visible("#tooltip")
        change()
        page.wait_for_selector("#tooltip", state="hidden")


def test_tab_follows_the_manual_and_the_focus_outlives_a_filter(page):
    panel = "document.activeElement.closest('.panel')?.id"
    page.focus("#theme")
    visited = []
    while "details" not in visited:
        page.keyboard.press("Tab")
        visited.append(page.evaluate(panel))
        assert len(visited) < 30
    steps = ["timeline", "activities", "processes", "functions", "flame", "details"]
    assert list(dict.fromkeys(visited)) == steps

    page.click("#activities >> text=erlang")
    page.click("#processes >> text=code_server")
    page.focus("#filters button")
    for focused in ("#filters button", "#graph"):
        page.keyboard.press("Enter")
        assert page.locator(f"{focused}:focus").count() == 1
