"""The table of verdicts that the page is handed, against the test that it stands for."""

import random
from bisect import bisect_right

import pytest
from beamprof._analysis.significance import VERDICTS_AS_A_COUNT_GROWS, SignificanceTest


@pytest.mark.parametrize(
    ("totals", "scales"),
    [((150, 260), (1.3, 1)), ((200, 90), (3, 3)), ((0, 50), (0.5, 0.5)), ((50, 0), (1, 1))],
)
def test_the_limits_give_every_verdict_of_a_short_recording(totals, scales):
    test = SignificanceTest(totals, *scales, 3.5, 0.18, 0.001)
    rows = test.limits([])
    assert [before for before, *_ in rows] == list(range(totals[0] + 1))
    for before, *limits in rows:
        for after in range(totals[1] + 1):
            looked_up = VERDICTS_AS_A_COUNT_GROWS[bisect_right(limits, after)]
            assert looked_up == test.verdict(before, after)


@pytest.mark.parametrize("totals", [(900_000, 1_000_000), (50_000, 400_000)])
def test_between_its_rows_a_long_table_errs_by_a_few_samples_at_most(totals):
    test = SignificanceTest(totals, 1.2, 1, 4.5, 0.18)
    chance = random.Random(3)
    befores = {round(totals[0] * chance.random() ** 2) for _ in range(100)}
    rows, exact = test.limits([]), {row[0]: row for row in test.limits(befores)}
    assert len(rows) < 1000
    for before in befores:
        index = min(bisect_right(rows, before, key=lambda row: row[0]), len(rows) - 1)
        low, high = rows[index - 1], rows[index]
        part = (before - low[0]) / (high[0] - low[0])
        straight = [start + part * (end - start) for start, end in zip(low, high, strict=True)]
        assert straight == pytest.approx(exact[before], abs=3)
