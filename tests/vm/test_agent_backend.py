"""From a real VM to a backend with Pyroscope's limits."""

import beamprof
import pytest
from support.agents import Keep, quick_config, times_of
from support.pyroscope import Pyroscope, span_of
from support.receivers import Answer

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")

NAMES = """[
    register(list_to_atom("worker_" ++ integer_to_list(N)), harness:start(chain, run, []))
    || N <- lists:seq(1, 40)
]""".replace("\n", "")


def test_it_ends_with_exactly_the_samples_that_were_taken(shop):
    shop.eval(f"length({NAMES})")
    keep = Keep()
    # A request must have room for the deepest stack, which cannot be split.
    with Pyroscope(burst=10_700) as mock:
        mock.answers += [Answer(), Answer(503)]
        limits = {"otlp_max_request_size": "8kB", "otlp_max_label_sets": 30, "flush_timeout": 60}
        config = quick_config(shop, otlp_endpoint=mock.endpoint, interval="1h", **limits)
        with beamprof.Agent(config, [keep]) as agent:
            shop.await_cpu(4)
    assert len({span_of(call.request) for call in mock.calls}) >= 3
    rows = mock.rows()
    assert times_of(rows) == keep.times
    assert agent.stats["otlp"] == beamprof.ExportStats(
        exported=len(keep.times), waiting=0, dropped=0
    )
    assert len({frozenset(row.labels.items()) for row in rows}) <= 30
    assert any(row.labels.get("beam.process.name") == "[other]" for row in rows)
