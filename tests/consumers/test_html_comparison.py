"""The page of a comparison, in a real browser, against the table that `diff` prints."""

import random
import re

import beamprof
import pytest
from beamprof._analysis.comparison import Comparison
from support import browser
from support.browser import rows
from support.diffs import NO_CHANGE, diff, table
from support.profiles import made_up, of_process


def page_of(chromium, old, new, directory, *options):
    assert diff(old, new, directory, "-o", "diff.html", *options).returncode == 0
    return browser.opened(chromium, directory / "diff.html")


def verdicts(page):
    return {name: verdict for *_, name, verdict in rows(page, "#functions")}


def with_spinning(samples):
    spin = (beamprof.Frame("sched_spin_wait", "native"),)
    idle = made_up({spin: samples}, labels={"beam.activity": "busy_wait"})
    return beamprof.Profile.merge([idle, made_up({("m:a/0",): 1000, ("m:b/0",): 950})])


@pytest.mark.parametrize(("options", "verdict"), [([], "not judged"), (["--native"], "more")])
def test_more_busy_wait_gets_the_verdict_of_the_text(options, verdict, chromium, tmp_path):
    old, new = with_spinning(100), with_spinning(900)
    text = diff(old, new, tmp_path, *options)
    judged = {function: verdict for function, verdict, *_ in table(text)}
    assert judged.get("sched_spin_wait", "not judged") == verdict
    assert (NO_CHANGE in text.stdout) == (verdict == "not judged")

    with page_of(chromium, old, new, tmp_path, *options) as page:
        assert page.inner_text("#headline") == text.stdout.splitlines()[-1]
        activity = page.locator("#activities tr", has_text="busy_wait").locator("td.number")
        assert activity.get_attribute("title") == f"100.0 → 900.0 ms/s ({verdict})"
        page.click("#list-native")
        assert verdicts(page) == {"sched_spin_wait": verdict}
        assert bool(page.locator("td.more").count()) == (verdict == "more")
        red, _, blue, _ = browser.color_at(page, 1, 0.9)
        assert (red > blue + 50) == (verdict == "more")
        assert ("more" in page.inner_text("#showing")) == (verdict == "more")


def test_with_native_an_erlang_function_has_only_its_own_samples(chromium, tmp_path):
    def calling(samples):
        in_nif = (beamprof.Frame("cook", "native"), "m:caller/0")
        return made_up({in_nif: samples, ("m:caller/0",): 500, ("m:b/0",): 2000, ("m:c/0",): 900})

    old, new = calling(500), calling(1500)
    judged = {it[0]: it[1] for it in table(diff(old, new, tmp_path, "--native"))}
    with page_of(chromium, old, new, tmp_path, "--native") as page:
        page.click("#list-erlang")
        assert verdicts(page)["m:caller/0"] == judged["m:caller/0"] == "more in callees"


def test_verdicts_are_those_of_the_analysis_also_under_a_filter(chromium, tmp_path):
    chance = random.Random(5)

    def recording(load):
        parts = []
        for name in ("cart", "billing"):
            sizes = {(f"m:f{n}/0", f"m:via{n % 9}/0"): 5 * n * n + 20 for n in range(20)}
            factors = chance.choices([0.4, 0.8, 1, 2.5], [1, 1, 6, 1], k=len(sizes))
            counts = {it: round(load * n * factors.pop()) for it, n in sizes.items()}
            parts.append(of_process(counts, f"<0.{len(name)}.0>", name=name))
        return beamprof.Profile.merge(parts)

    def expected(narrow):
        changes = Comparison(old, new, ("old", "new"), narrow, False, "second").changes
        return {change.function: change.judgement.text for change in changes}

    old, new = recording(10), recording(13)
    with page_of(chromium, old, new, tmp_path, "--basis", "second") as page:
        assert verdicts(page) == expected(lambda it: it)
        assert set(verdicts(page).values()) >= {"more", "less", "noise"}
        page.click("#processes >> text=cart")
        assert verdicts(page) == expected(lambda it: it.filter(process="cart"))
        assert re.fullmatch(r"[\d,.]+ → [\d,.]+ ms/s \(.+\)", page.inner_text("#showing"))


def test_the_page_leads_with_the_conclusion_and_the_basis_of_the_text(chromium, tmp_path):
    def run(slow):
        return made_up({("m:slow/0",): slow, ("m:b/0",): 2000, ("m:c/0",): 900})

    old, new = run(1000), run(2000)
    text = " ".join(diff(old, new, tmp_path, "--basis", "run").stdout.split())
    with page_of(chromium, old, new, tmp_path, "--basis", "run") as page:
        cause, total, basis = page.locator("#findings li").all_text_contents()
        assert cause.startswith("m:slow/0 takes 2.00 times the time")
        assert text.startswith(f"{cause} {total}")
        assert basis.startswith("Basis: run.")
        assert page.inner_text("#unit") == "in ms/run"
        assert " ms/run (more)" in page.inner_text("#details")
