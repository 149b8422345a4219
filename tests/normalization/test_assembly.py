"""SampleAssembler: joining the partial samples of a source with one topic per gas."""

from monitor.normalization.assembly import SampleAssembler
from tests.acquisition.mqtt.routing import NOON_S, NOW_S, create_router, get_measured_values, route_payload

ROUTER = create_router(T1={"topic": "t/+", "layout": "topic-per-gas"})


def test_partial_samples_are_assembled_across_restarts():
    assembler, samples = SampleAssembler(None), []
    messages = [("water", b"4"), ("time", NOON_S), ("h2", b"5"), ("C2H2", b'"0.0"'), ("status", b"fine")]
    messages += [("time", NOON_S + 3600), ("h2", {"value": 6}), ("c2h2", b"9")]
    for topic_level, payload in messages:
        if partial_sample := route_payload(ROUTER, f"t/{topic_level}", payload):
            samples += assembler.add_partial_sample(partial_sample)
            assembler = SampleAssembler(assembler.serialize_if_changed())
    # The 5 s timeout starts again at the first call after a restart.
    assert [*assembler.pop_expired_samples(NOW_S + 60), *assembler.pop_expired_samples(NOW_S + 64)] == []
    samples += assembler.pop_expired_samples(NOW_S + 65)
    assert [(sample.time_s, get_measured_values(sample)) for sample in samples] == [
        (NOON_S, {"h2": 5, "c2h2": 0, "water": 4}),
        (NOON_S + 3600, {"h2": 6, "c2h2": 9}),
    ]


def test_timestamp_of_an_expired_partial_sample_is_not_used():
    assembler = SampleAssembler(None)
    list(assembler.add_partial_sample(route_payload(ROUTER, "t/water", {"Value": 4, "Time": NOW_S})))
    list(assembler.add_partial_sample(route_payload(ROUTER, "t/h2", b"5", NOW_S + 600)))
    [sample] = [*assembler.pop_expired_samples(NOW_S + 600), *assembler.pop_expired_samples(NOW_S + 605)]
    assert (sample.time_s, get_measured_values(sample)) == (NOW_S + 600, {"h2": 5, "water": 4})
