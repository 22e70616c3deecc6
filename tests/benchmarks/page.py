"""The HTML report of a made-up day, in Chromium."""

import collections
import random
import time

from support import browser, pages

from benchmarks.bench import show

DAY, INTERVAL = 86_400, 10
STACKS, TIMES_OF_EACH, SAMPLES_OF_EACH = 100_000, 5, 20
GAUGES, STALLS = 20, 2000
ROUNDS = 3


def run(bench):
    path, day = bench.scratch() / "day.html", _day()
    before = time.process_time()
    day.save(path)
    show("CPU time to write it", [time.process_time() - before], " s")
    show("size", [path.stat().st_size / 1e6], " MB", 0)
    seconds = collections.defaultdict(list)
    with browser.started("chromium") as chromium:
        for _ in range(ROUNDS):
            tab = chromium.new_page(offline=True)
            session = tab.context.new_cdp_session(tab)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            used = 0
            for step in _steps(tab, path):
                browser.settled(tab)
                metrics = session.send("Performance.getMetrics")["metrics"]
                now = next(it["value"] for it in metrics if it["name"] == "TaskDuration")
                seconds[step].append(now - used)
                used = now
            tab.close()
    for step, rounds in seconds.items():
        show(f"the page's CPU time to {step}", rounds, " s")


def _steps(tab, path):
    tab.goto(path.as_uri())
    yield "open"
    tab.fill("#search", "function_12")
    yield "search"
    tab.click("#marks button >> nth=9")
    yield "show a stall"
    box = tab.locator("#load canvas").bounding_box()
    for what, hours in (("choose 12 hours", 12), ("choose an hour", 1)):
        ends = [(box["x"] + box["width"] * (3 + it) / 24, box["y"] + 9) for it in (0, hours)]
        browser.drag(tab, *ends)
        yield what
    assert " of 2,000,000 samples" in tab.inner_text("#showing")


def _day():
    chance = random.Random(1)
    frames = [pages.erlang(f"module_{n // 50}:function_{n}/2", n + 1) for n in range(5000)]
    roots = [chance.choices(frames, k=chance.randint(8, 24)) for _ in range(300)]
    owners = [pages.labels(("erlang", "bif", "gc")[n % 3], name=f"worker_{n}") for n in range(500)]

    def stack():
        return [*chance.choices(frames, k=2), *chance.choice(roots)]

    def moments(count):
        return sorted(chance.uniform(0, DAY) for _ in range(count))

    def readings():
        return [(second, chance.randrange(10**9)) for second in range(0, DAY, INTERVAL)]

    return pages.profile(
        [
            pages.sample(stack(), chance.choice(owners), SAMPLES_OF_EACH, moments(TIMES_OF_EACH))
            for _ in range(STACKS)
        ],
        [(0, DAY)],
        [pages.event("stall", second, 0.2, owners[0], stack()) for second in moments(STALLS)],
        [pages.gauge(f"gauge_{n}", "bytes", readings()) for n in range(GAUGES)],
    )
