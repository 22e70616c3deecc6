"""The reports for a terminal."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from beamprof._analysis.findings.profile import findings
from beamprof._base.text import printable
from beamprof._model.profile import Profile, tables_of
from beamprof._reports.text import changes, history, owners, source, summary

if TYPE_CHECKING:
    from beamprof._analysis.account import Account
    from beamprof._analysis.comparison import Comparison
    from beamprof._analysis.source.listing import Listing


def encode(profile: Profile) -> str:
    found = [f"* {it.text}" for it in findings(profile)]
    return _joined([*found, *([""] if found else []), *summary.lines(profile)])


def encode_sums(profile: Profile, key: str) -> str:
    return _joined(owners.lines(tables_of(profile), key))


def encode_listings(profile: Profile, listings: Sequence[Listing]) -> str:
    return _joined(source.lines(listings, tables_of(profile).total))


def encode_account(account: Account) -> str:
    if not account.is_history:
        return encode(account.profile)
    return _joined([*history.lines(account), *summary.lines(account.profile)])


def encode_comparison(comparison: Comparison) -> str:
    return _joined(changes.lines(comparison))


def _joined(lines: Iterable[str]) -> str:
    return "\n".join(printable(line).rstrip() for line in lines)
