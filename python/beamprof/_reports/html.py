"""The HTML report: the files in ``page/`` and a profile's data, in one file."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import time
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import TYPE_CHECKING, get_args

from beamprof._analysis import names
from beamprof._analysis.changes_over_time import resident_change
from beamprof._analysis.comparison import Comparison, Judgement
from beamprof._analysis.findings.profile import findings
from beamprof._analysis.hints import hints
from beamprof._analysis.significance import VERDICTS_AS_A_COUNT_GROWS, Verdict
from beamprof._base.sizes import change_text
from beamprof._base.text import printable
from beamprof._formats import captions
from beamprof._model.profile import Profile, tables_of
from beamprof._reports import comparison_words, wording
from beamprof._reports.page_data import PageData
from beamprof._reports.page_source import Listing, sources
from beamprof._reports.page_timeline import NS_PER_MS, timeline

if TYPE_CHECKING:
    from beamprof._model.finding import Finding
    from beamprof._native import Tables

# Each uses only those before it while it loads.
_SCRIPTS = (
    *("format", "state", "elements", "choices"),
    *("model", "sums", "boxes", "times", "verdict", "view"),
    *("activities", "processes", "functions", "source", "details", "layout", "graph"),
    *("events", "lanes", "timeline", "header", "filters", "main"),
)
_STYLES = ("theme", "frame", "tables", "graph", "timeline")
_VMS_LISTED = 4


def encode(profile: Profile, listings: Sequence[Listing] = ()) -> bytes:
    tables, data = tables_of(profile), PageData()
    groups = tables.groups()
    process_of_row: dict[int, int] = {}
    for name, group in zip(wording.group_names(groups), groups, strict=True):
        note = wording.which(group["members"])
        for member in group["members"]:
            process = data.process(name, note, wording.pid_and_label(member))
            process_of_row |= dict.fromkeys(member["rows"], process)
    data.add(tables, process_of_row)
    particulars = {
        "title": _title(tables),
        "native": True,
        "hints": [" ".join(hint.sentences) for hint in hints(tables)],
        "findings": [_finding(it) for it in sorted(findings(profile), key=_in_order_of_time)],
        "sources": sources(listings),
        "timeline": timeline(tables, data),
    }
    return _page(data, [profile], particulars)


def encode_comparison(comparison: Comparison) -> bytes:
    data = PageData()
    profiles = [comparison.before, comparison.after]
    for profile, is_before in zip(profiles, (True, False), strict=True):
        for is_judged, tables in comparison.parts(profile).items():
            data.add(tables, _by_name(tables, data), is_before=is_before, is_judged=is_judged)
    particulars = {
        "title": printable(" → ".join(name.rpartition("/")[2] for name in comparison.names)),
        "native": comparison.native,
        "hints": [],
        "findings": [],
        "sources": [],
        "comparison": _verdicts(comparison),
    }
    return _page(data, profiles, particulars)


def _in_order_of_time(finding: Finding) -> float:
    return math.inf if finding.time_ns is None else finding.time_ns


def _finding(finding: Finding) -> dict[str, object]:
    time_ms = None if finding.time_ns is None else finding.time_ns // NS_PER_MS
    return {"text": printable(finding.text), "time": time_ms}


def _by_name(tables: Tables, data: PageData) -> dict[int, int]:
    """Pids change from run to run, and names do not."""
    process_of_row: dict[int, int] = {}
    for group in tables.groups():
        rows = (row for member in group["members"] for row in member["rows"])
        process_of_row |= dict.fromkeys(rows, data.process(group["name"]))
    return process_of_row


def _verdicts(comparison: Comparison) -> dict[str, object]:
    """What page/verdict.js looks up."""

    def judgement(own: Verdict, total: Verdict) -> dict[str, object]:
        it = Judgement.of(own, total)
        return it._asdict() | {"text": it.text, "rank": it.rank}

    verdicts = get_args(Verdict)
    return {
        "conclusion": wording.conclusion(comparison),
        "lead": comparison_words.lead(comparison),
        "basis": comparison_words.basis(comparison),
        "figures": comparison_words.figures(comparison),
        "symbol": comparison_words.symbol(comparison),
        "unsteady": comparison.unsteady(),
        "ratesOfOneSample": wording.rates(comparison, 1, 1),
        "verdicts": VERDICTS_AS_A_COUNT_GROWS,
        "limits": comparison.verdict_limits(),
        "judgements": {own: {it: judgement(own, it) for it in verdicts} for own in verdicts},
    }


def _page(samples: PageData, profiles: list[Profile], particulars: dict[str, object]) -> bytes:
    newest = profiles[-1]
    data = {
        **samples.as_json(),
        **particulars,
        "mode": newest.mode,
        "unit": tables_of(newest).unit,
        "period": tables_of(newest).period,
        "words": wording.of_mode(newest)._asdict() | wording.of_unit(newest)._asdict(),
        "recordings": [_recording(profile) for profile in profiles],
    }
    folder = resources.files("beamprof._reports") / "page"
    script = "\n".join((folder / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    style = "\n".join((folder / f"{name}.css").read_text("utf-8") for name in _STYLES)
    page = Template((folder / "report.html").read_text("utf-8")).substitute(
        wording.of_unit(newest)._asdict(),
        style=style,
        style_hash=_hash(style),
        script=script,
        script_hash=_hash(script),
        # Without this character, no name can end the element or open a comment.
        data=json.dumps(data, separators=(",", ":")).replace("<", r"\u003c"),
    )
    return page.encode()


def _hash(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()


def _title(tables: Tables) -> str:
    vms = list({names.vm_name(vm) for vm in tables.resources() if vm})
    return printable(vms[0]) if len(vms) == 1 else f"{len(vms)} VMs" if vms else "Profile"


def _recording(profile: Profile) -> dict[str, object]:
    counters = profile.counters
    failed = sum(counters.failed.values())
    facts = [
        ("Started", time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(profile.start_ns // 10**9))),
        ("Length", f"{profile.duration_ns / 1e9:,.1f} s at {captions.rate(profile)}"),
        ("Samples", f"{counters.samples:,}"),
        (wording.of_unit(profile).noun.capitalize(), captions.amount_sampled(profile)),
        ("Lost", f"{counters.lost:,}"),
        ("Failed", f"{failed:,}{wording.failures(counters)}"),
        ("Truncated", f"{counters.truncated:,}"),
    ]
    if change := resident_change(profile):
        facts.append(("Resident", change_text(change.true_bytes)))
    if counters.unknown:
        facts.append(("Code gone", f"{counters.unknown:,}"))
    if counters.folded:
        facts.append(("In [other]", f"{counters.folded:,}"))
    vms = tables_of(profile).resources()
    return {
        "samples": counters.samples,
        "lost": counters.lost,
        "failed": failed,
        "seconds": profile.duration_ns / 1e9,
        "facts": [(name, printable(value)) for name, value in facts],
        "vms": [
            [(printable(key), printable(str(value))) for key, value in vm.items()]
            for vm in vms[:_VMS_LISTED]
            if vm
        ],
        "moreVms": len(vms[_VMS_LISTED:]),
        "warnings": [printable(warning) for warning in profile.warnings],
    }
