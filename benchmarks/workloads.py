"""Synthetic readings, and their encodings as MQTT packets and CSV files."""

import itertools
import json
import struct

import numpy as np

from monitor.domain.quantities import GASES, TRENDED_GASES
from monitor.domain.timestamps import HOUR_S, format_time

START_TIME_S = 1_600_000_000
# In the order of GASES.
_TYPICAL_PPM = np.array([25, 18, 14, 12, 0.3, 320, 2600, 9000, 58000])
_FAULT_PPM_PER_HOUR = np.array([0.4, 0.7, 0.2, 1.5, 0.02, 0, 0, 0, 0])
_MAX_FAULT_HOURS = 500
# In the order of TRENDED_GASES.
_LABORATORY_MEDIAN_PPM = np.array([40, 25, 15, 15, 1, 350, 3000])
_LABORATORY_SAMPLES_PER_TRANSFORMER = 50
_PUBLISH_QOS_1_HEADER = 0x32


def scale_count(count, scale, min_count=1):
    """Return `count` multiplied by `scale` and rounded, but at least `min_count`."""
    return max(round(count * scale), min_count)


def generate_fleet_ppm(transformer_count, reading_count, seed=0, faulty_fraction=0.02):
    """Return hourly readings in ppm with 3% noise, indexed by (reading, transformer, gas).

    `faulty_fraction` of the transformers develop a thermal fault after half of the readings.
    """
    rng = np.random.default_rng(seed)
    baseline_ppm = _TYPICAL_PPM * rng.lognormal(0, 0.3, (transformer_count, len(GASES)))
    fault_hours = np.clip(np.arange(reading_count) - reading_count // 2, 0, _MAX_FAULT_HOURS)[:, None, None]
    is_faulty = np.arange(transformer_count) < round(faulty_fraction * transformer_count)
    true_ppm = baseline_ppm + fault_hours * (is_faulty[:, None] * _FAULT_PPM_PER_HOUR)
    return (true_ppm * rng.normal(1, 0.03, true_ppm.shape)).round(1)


def generate_random_ppm(sample_count):
    """Return independent log-normal gases in ppm. They cover far more zone combinations than a real fleet does."""
    factors = np.random.default_rng(0).lognormal(0, 1.5, (sample_count, len(TRENDED_GASES)))
    return (_LABORATORY_MEDIAN_PPM * factors).round(1)


def encode_publish_packet(topic, payload, packet_index=0):
    """Return an MQTT 3.1.1 PUBLISH packet at QoS 1 with `payload` as JSON. The body must be under 16 KiB."""
    packet_id = packet_index % 65535 + 1
    body = struct.pack("!H", len(topic)) + topic.encode() + struct.pack("!H", packet_id) + json.dumps(payload).encode()
    high_bits, low_bits = divmod(len(body), 128)
    remaining_length = [low_bits | 128, high_bits] if high_bits else [low_bits]
    return bytes([_PUBLISH_QOS_1_HEADER, *remaining_length]) + body


def encode_fleet_packets(ppm, first_hour=0, group_by_transformer=False, cycle_hours=1, use_iso_time=False):
    """Return a packet for each reading in `ppm`, ordered by time or, with `group_by_transformer`, by transformer.

    The first reading is `first_hour` hours after `START_TIME_S`, and readings are `cycle_hours` apart.
    """
    reading_count, transformer_count, _ = ppm.shape
    timestamps = [START_TIME_S + 3600 * (first_hour + cycle_hours * index) for index in range(reading_count)]
    if use_iso_time:
        timestamps = list(map(format_time, timestamps))
    index_pairs = list(itertools.product(range(reading_count), range(transformer_count)))
    if group_by_transformer:
        index_pairs.sort(key=lambda pair: pair[1])
    rows, packets = ppm.tolist(), []
    for packet_index, (reading_index, transformer_index) in enumerate(index_pairs):
        gases = dict(zip(GASES, rows[reading_index][transformer_index], strict=True))
        payload = {"ts": timestamps[reading_index], **gases}
        packets.append(encode_publish_packet(f"in/T{transformer_index}", payload, packet_index))
    return packets


def format_csv_row(*cells):
    """Return one CSV line. `cells` must need no quoting."""
    return ",".join(map(str, cells)) + "\n"


def write_history_csv(path, transformer_count, reading_count, cycle_hours=1):
    """Write a monitor log to `path` in which a tenth of the transformers develop a fault, and return `path`."""
    ppm = generate_fleet_ppm(transformer_count, reading_count, seed=7, faulty_fraction=0.1)
    with path.open("w") as file:
        file.write(format_csv_row("time", "asset", *GASES))
        for reading_index, rows in enumerate(ppm.tolist()):
            timestamp = format_time(START_TIME_S + HOUR_S * cycle_hours * reading_index)
            file.writelines(format_csv_row(timestamp, f"T{index}", *row) for index, row in enumerate(rows))
    return path


def write_laboratory_csv(path, sample_count, *, is_dated):
    """Write random samples to `path`, and return it. Dated ones are quarterly, newest first, assets interleaved."""
    transformer_count = max(sample_count // _LABORATORY_SAMPLES_PER_TRANSFORMER, 1)
    with path.open("w") as file:
        file.write(format_csv_row(*(("time", "asset") if is_dated else ()), *TRENDED_GASES))
        for row_index, ppm in enumerate(generate_random_ppm(sample_count)):
            key_cells = ()
            if is_dated:
                quarter_index, transformer_index = divmod(row_index, transformer_count)
                date = np.datetime64("2026-01-01") - np.timedelta64(91 * quarter_index + transformer_index % 60, "D")
                key_cells = (date, f"T{transformer_index}")
            file.write(format_csv_row(*key_cells, *ppm.tolist()))
    return path
