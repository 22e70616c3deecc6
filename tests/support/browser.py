"""Pages in headless Chromium and Firefox."""

import contextlib
import itertools
import re
import shutil

from playwright.sync_api import sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_PREFERENCES = {"network.dns.disabled": True, "network.proxy.type": 0}
_VISITS = itertools.count()
ROW_PIXELS = 19


def _program(name):
    assert shutil.which(name), f"{name} is missing: run the tests with `cargo xtask test`"
    return shutil.which(name)


@contextlib.contextmanager
def started(engine):
    with sync_playwright() as playwright:
        if engine == "chromium":
            browser = playwright.chromium.launch(executable_path=_program("chromium"), args=_FLAGS)
        else:
            # This channel drives an ordinary Firefox, over WebDriver BiDi.
            browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=_program("firefox-esr"),
                firefox_user_prefs=_PREFERENCES,
            )
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def opened(browser, path, **options):
    with (
        contextlib.closing(browser.new_page(offline=True, **options)) as tab,
        visited(tab, path) as page,
    ):
        yield page


@contextlib.contextmanager
def visited(tab, path, size=(1400, 900), view=""):
    """Fails if the page asks for anything but itself, or logs, throws or shows a dialog."""
    requests, complaints = [], []
    listeners = {
        "request": lambda request: requests.append(request.url.partition("#")[0]),
        "console": lambda message: complaints.append(str(message)),
        "pageerror": lambda error: complaints.append(str(error)),
        "dialog": lambda dialog: (complaints.append(dialog.message), dialog.dismiss()),
    }
    with contextlib.ExitStack() as stack:
        for event, listener in listeners.items():
            tab.on(event, listener)
            stack.callback(tab.remove_listener, event, listener)
        tab.set_viewport_size({"width": size[0], "height": size[1]})
        # A query of its own makes it a new document, and not a step within the last.
        address = f"{path.as_uri()}?{next(_VISITS)}"
        tab.goto(address + view)
        yield tab
    assert complaints == []
    assert set(requests) <= {address}


def rows(page, panel):
    """The text of each cell."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{panel} tbody tr").evaluate_all(cells)


def details(page):
    """The function, and its total and own samples."""
    numbers = re.findall(r"(?:Total|Self) \S+ · ([\d,]+) sample", page.inner_text("#details"))
    return page.inner_text("#details h2"), *(int(it.replace(",", "")) for it in numbers)


def listed(page):
    """Own and total samples by function."""
    read = "rows => rows.map(({cells}) => [cells[2].textContent, cells[0].title, cells[1].title])"
    return {
        name: tuple(int(re.sub(r"\D", "", it)) for it in both)
        for name, *both in page.locator("#functions tbody tr").evaluate_all(read)
    }


def expected(profile, kinds=("beam",)):
    """What `listed` should give. The Erlang list also has the likes of [scheduler]."""
    names = {it.function for sample in profile.samples for it in sample.stack if it.kind in kinds}
    is_native = "native" in kinds
    return {
        it.function: (it.own, it.total)
        for it in profile.top(None, native=is_native)
        if it.function in names or (it.own and not is_native)
    }


def point_at_box(page, depth, across):
    """`across` runs from 0 at the graph's left edge to 1 at its right."""
    canvas = page.locator("#graph canvas")
    position = {"x": across * canvas.bounding_box()["width"], "y": (depth + 0.5) * ROW_PIXELS}
    canvas.hover(position=position)


def click_box(page, depth, across):
    point_at_box(page, depth, across)
    page.mouse.down()
    page.mouse.up()


def color_at(page, depth, across):
    """Red, green, blue and opacity, above the box's text."""
    read = """(canvas, [x, y]) => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        return [...copy.getImageData(x * canvas.width, y, 1, 1).data];
    }"""
    return page.locator("#graph canvas").evaluate(read, [across, depth * ROW_PIXELS + 4])


def settled(page):
    """Waits for what follows a scroll or a change of size."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page


def go_back(page):
    """Returns when the page has seen it."""
    page.evaluate("new Promise(done => { onpopstate = () => done(); history.back(); })")


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()
