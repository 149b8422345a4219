"""SampleDeduplicator: which readings are new samples."""

import math

import pytest

from monitor.domain.quantities import QUANTITIES
from monitor.domain.samples import Sample
from monitor.domain.transformer import Transformer
from monitor.normalization.deduplication import ConflictError, SampleDeduplicator
from monitor.storage.records import Changes
from monitor.storage.writer import Store


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state.db") as store:
        yield store


def build_sample(time_s, has_source_time=False, **values):
    all_values = tuple(values.get(name, math.nan) for name in QUANTITIES)
    return Sample("T1", time_s, all_values, has_source_time=has_source_time)


def test_sample_is_new_after_a_gas_change_a_full_cycle_or_a_new_source_time(store):
    transformers = [Transformer("T1", cycle_s=600)]
    deduplicator = SampleDeduplicator(store, transformers)
    timestamped_sample = build_sample(721, has_source_time=True, h2=6.0)
    for sample, is_new in [
        (build_sample(0, h2=5.0), True),
        (build_sample(60, h2=5.0, water=3.0), False),
        (build_sample(120, h2=6.0), True),
        (build_sample(719, h2=6.0), False),
        (build_sample(720, h2=6.0), True),
        (timestamped_sample, True),
        (timestamped_sample, False),
    ]:
        assert bool(deduplicator.filter_sample(sample)) == is_new, sample

    store.commit_changes([Changes([timestamped_sample], [timestamped_sample.quality])])
    restarted_deduplicator = SampleDeduplicator(store, transformers)
    assert not restarted_deduplicator.filter_sample(build_sample(800, h2=6.0))
    assert not restarted_deduplicator.filter_sample(timestamped_sample)
    with pytest.raises(ConflictError):
        restarted_deduplicator.filter_sample(build_sample(721, has_source_time=True, h2=7.0))


def test_interleaved_messages_with_other_quantities_do_not_make_a_repeated_gas_value_new(store):
    deduplicator = SampleDeduplicator(store, [Transformer("T1")])
    samples = [
        build_sample(time_s, water=float(time_s)) if time_s % 2 else build_sample(time_s, c2h2=50.0)
        for time_s in range(6)
    ]
    assert [bool(deduplicator.filter_sample(sample)) for sample in samples] == [True, True, False, True, False, True]


def test_additional_quantities_for_the_same_time_are_stored_once(store):
    deduplicator = SampleDeduplicator(store, [Transformer("T1")])
    samples = [
        build_sample(60, has_source_time=True, water=5.0),
        build_sample(60, has_source_time=True, h2=305.0, c2h2=541.0),
    ]
    results = map(deduplicator.filter_sample, samples * 2)
    assert [sample and sample.time_s for sample in results] == [60, 60.001, None, None]
