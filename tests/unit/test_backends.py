"""A backend with Pyroscope's limits gets every sample, and a bounded number of series."""

from collections import Counter
from dataclasses import replace

import pytest
from beamprof import Config, ExportError, ExportStats, Frame, OtlpExporter, Profile
from beamprof._agent.delivery import Delivery
from support.agents import START_NS, made_profile, times_of
from support.pyroscope import BURST, Pyroscope, span_of
from support.receivers import Answer, HttpMock
from support.sending import failure, send
from support.vm import wait_until

pytest_plugins = ["support.agent_fixtures"]
pytestmark = pytest.mark.usefixtures("no_settings")

SECOND = 10**9
ACTIVITIES = ["erlang", "bif", "nif", "gc", "literals", "port", "scheduler", "busy_wait", "other"]


class Extended(OtlpExporter):
    """The agent hands it whole profiles, and then what is left of them."""

    def export(self, profile):
        super().export(profile)


def times_in(*profiles):
    return sorted(time for it in profiles for each in it.samples for time in each.timestamps_ns)


def delivery_to(mock, *profiles, exporter=OtlpExporter, **settings):
    config = Config(otlp_endpoint=mock.endpoint, interval=0.1, **settings)
    delivery = Delivery("otlp", exporter(config), config)
    for profile in profiles:
        delivery.put(profile)
    return delivery


def ended(delivery):
    delivery.begin_flush()
    delivery.end_flush()
    return delivery.stats


def at(second, stacks=1):
    return made_profile(stacks, start_ns=START_NS + second * SECOND)


def test_a_profile_above_the_burst_arrives_whole_with_the_default_settings():
    profile = made_profile(3000)
    samples = (
        replace(it, stack=(Frame(f"shop:{'f' * 800}_{number}/0", "beam"),))
        for number, it in enumerate(profile.samples)
    )
    profiles = replace(profile, samples=tuple(samples)), at(1)
    with Pyroscope() as mock:
        stats = ended(delivery_to(mock, *profiles, flush_timeout=60))
    assert sum(call.request.ByteSize() for call in mock.calls) > BURST
    assert stats == ExportStats(exported=9003, waiting=0, dropped=0)
    assert times_of(mock.rows()) == times_in(*profiles)


@pytest.mark.parametrize("exporter", [OtlpExporter, Extended])
def test_parts_that_are_sent_again_are_stored_once(exporter):
    profiles = at(0, 200), at(1, 200)
    with Pyroscope() as mock:
        mock.answers += [Answer(), Answer(503), Answer(), Answer(hangs=True), Answer(429)]
        settings = {"otlp_max_request_size": "3kB", "otlp_timeout": 1, "flush_timeout": 60}
        stats = ended(delivery_to(mock, *profiles, exporter=exporter, **settings))
    assert stats == ExportStats(exported=1200, waiting=0, dropped=0)
    assert times_of(mock.rows()) == times_in(*profiles)
    for call in mock.calls:
        start, end = span_of(call.request)
        assert start <= min(times_of(call.rows)) <= max(times_of(call.rows)) < end
        assert any(it.request == call.request and it.answer.accepts for it in mock.calls)


def test_the_rest_of_a_profile_can_go_through_another_exporter():
    profile, limit = at(0, 200), {"otlp_max_request_size": "3kB"}
    with Pyroscope() as mock:
        error = failure(mock, Answer(), Answer(400), Answer(), profile=profile, **limit)
        send(mock, error.unsent, **limit)
    assert times_of(mock.rows()) == times_in(profile)


def test_the_parts_of_a_profile_that_starts_at_zero():
    with Pyroscope() as mock:
        send(mock, made_profile(200, start_ns=0), otlp_max_request_size="3kB")
    assert sum(row.count for row in mock.rows()) == 600


def test_a_request_that_always_gets_429_holds_up_no_other(caplog):
    other_vm = replace(at(0).samples[0], resource={"service.name": "mail"})
    large = at(0, 200)
    first = replace(large, samples=(*large.samples, other_vm))
    with Pyroscope(burst=3000) as mock:
        delivery = delivery_to(mock, first, at(1, 200), at(2), queue_size=5)
        wait_until(lambda: delivery.stats.exported == 6)
        assert delivery.stats == ExportStats(exported=6, waiting=1200, dropped=0)
        for second in range(3, 7):
            delivery.put(at(second))
            wait_until(lambda: delivery.stats.exported == 3 * second)  # noqa: B023
        wait_until(lambda: not delivery.stats.waiting)
        assert ended(delivery) == ExportStats(exported=18, waiting=0, dropped=1200)
    assert "it took later ones, but not these" in caplog.text


def test_a_profile_that_was_set_aside_arrives_once_it_is_taken():
    class Picky:
        refuses = True

        def export(self, profile):
            if self.refuses and profile is first:
                refusals.append(len(taken))
                raise ExportError("not this one", retry=True)
            taken.append(profile)

    first, taken, refusals, picky = at(0), [], [], Picky()
    delivery = Delivery("picky", picky, Config(interval=0.1))
    for profile in (first, at(1), at(2), at(3)):
        delivery.put(profile)
    wait_until(lambda: 3 in refusals)
    assert 2 not in refusals
    picky.refuses = False
    assert ended(delivery) == ExportStats(exported=12, waiting=0, dropped=0)
    assert [it.start_ns for it in taken] == [at(it).start_ns for it in (1, 2, 3, 0)]


def labelled(label_sets, second=0, service="shop"):
    """The first set has the most samples."""
    profile = at(second, len(label_sets))
    samples = (
        replace(it, labels=labels, resource={"service.name": service}, timestamps_ns=(), count=n)
        for it, labels, n in zip(
            profile.samples, label_sets, range(len(label_sets), 0, -1), strict=True
        )
    )
    return replace(profile, samples=tuple(reversed(list(samples))))


def named(numbers):
    return [
        {
            "beam.process.name": f"session_{it}",
            "beam.activity": ACTIVITIES[it % 9],
            "beam.application": f"app_{it % 7}",
            "thread.name": f"erts_sched_{it % 4}",
        }
        for it in numbers
    ]


def exported(*profiles, limit):
    with HttpMock() as mock:
        ended(delivery_to(mock, *profiles, otlp_max_label_sets=limit, flush_timeout=60))
    return mock


def series(rows):
    return {frozenset(row.labels.items()) for row in rows}


def test_label_sets_are_bounded_over_time_and_totals_stay_exact(caplog):
    profiles = [labelled(named(range(200 * it, 200 * it + 200)), it) for it in range(3)]
    rows = exported(*profiles, limit=100).rows()
    assert 90 < len(series(rows)) <= 100
    assert series(rows) >= {frozenset(it.items()) for it in named(range(72))}
    sent, taken = Counter(), Counter()
    for row in rows:
        sent[row.functions[0], row.labels["beam.activity"]] += row.count
    for sample in (it for profile in profiles for it in profile.samples):
        taken[sample.stack[0].function, sample.labels["beam.activity"]] += sample.count
    assert sent == taken
    assert caplog.text.count("Raise otlp_max_label_sets") == 1


def test_no_label_of_a_plugin_gets_past_the_bound():
    label_sets = [{"beam.activity": f"a{it}", f"key{it}": it} for it in range(100)]
    rows = exported(labelled(label_sets), limit=20).rows()
    assert len(series(rows)) == 20
    assert sum(row.count for row in rows) == sum(range(101))


def test_each_vm_has_its_own_places_and_unused_ones_come_free():
    crowd, few = named(range(100)), named(range(100, 105))
    profiles = labelled(crowd), labelled(few, 1), labelled(few, 1, "mail"), labelled(few, 3700)
    _, *calls = exported(*profiles, limit=20).calls
    whole = {frozenset(it.items()) for it in few}
    assert [series(call.rows) == whole for call in calls] == [False, True, True]


def test_trace_ids_take_no_place_and_are_not_folded():
    def ids(number):
        return {"trace_id": f"{number + 1:032x}", "span_id": f"{number + 1:016x}"}

    def labels_sent(label_sets):
        client = OtlpExporter(Config(otlp_endpoint="http://127.0.0.1:1", otlp_max_label_sets=20))
        parts = client._client.requests(labelled(label_sets))
        return [dict(it.labels) for it in Profile.merge(it.profile for it in parts).samples]

    one_process = [named([0])[0] | ids(it) for it in range(100)]
    assert labels_sent(one_process) == one_process[::-1]
    crowd = labels_sent([labels | ids(it) for it, labels in enumerate(named(range(100)))])
    assert "[other]" in {it["beam.process.name"] for it in crowd}
    assert all(ids(it).items() <= labels.items() for it, labels in enumerate(crowd[::-1]))
