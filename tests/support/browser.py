"""Pages in headless Chromium."""

import contextlib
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
ROW_PIXELS = 19


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium")
    assert program, "chromium is missing: run the tests with `cargo xtask test`"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def opened(browser, path, **options):
    """Fails if the page asks for anything but itself, or logs, throws or shows a dialog."""
    size = {"width": 1400, "height": 900}
    with contextlib.closing(browser.new_page(viewport=size, offline=True, **options)) as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in ("console", "pageerror"):
            page.on(event, lambda complaint: complaints.append(str(complaint)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(path.as_uri())
        yield page
        assert complaints == []
        assert requests == [path.as_uri()]


def rows(page, panel):
    """The text of each cell."""
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{panel} tbody tr").evaluate_all(cells)


def click_box(page, depth, across):
    """`across` runs from 0 at the graph's left edge to 1 at its right."""
    canvas = page.locator("#graph canvas")
    position = {"x": across * canvas.bounding_box()["width"], "y": (depth + 0.5) * ROW_PIXELS}
    canvas.click(position=position)


def color_at(page, depth, across):
    """Red, green, blue and opacity, above the box's text."""
    read = """(canvas, [x, y]) => {
        const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        copy.drawImage(canvas, 0, 0);
        return [...copy.getImageData(x * canvas.width, y, 1, 1).data];
    }"""
    return page.locator("#graph canvas").evaluate(read, [across, depth * ROW_PIXELS + 3])
