"""Seeded synthetic scenarios that make the recorded events depend on as many detector parameters as possible."""

from functools import partial
from random import Random

import numpy as np
from msgspec.structs import replace

from monitor.domain.events import Tick
from monitor.domain.samples import Quality
from monitor.domain.timestamps import DAY_S, HOUR_S, YEAR_S
from tests.alerting.helpers import (
    ARC_MIX,
    CORONA_MIX,
    HEALTHY_PPM,
    NOISE_PPM,
    OPT100_NOISE_PPM,
    START_S,
    STRAY_GASSING_MIX,
    THERMAL_MIX,
    generate_history,
    make_laboratory_sample,
    make_mark,
    make_ramp,
    make_sample,
    make_step,
    merge_by_time,
    overwrite_samples,
    to_live_samples,
    to_time_s,
)

FAULT_MIXES = [THERMAL_MIX, ARC_MIX, CORONA_MIX, STRAY_GASSING_MIX, {"co": 1, "co2": 2}]
AGED_PPM = HEALTHY_PPM | {"h2": 200, "ch4": 150, "c2h4": 250, "c2h2": 3}
LOW_PPM = HEALTHY_PPM | {"h2": 4, "ch4": 2, "c2h6": 2, "c2h4": 1, "co": 40, "co2": 300}


def draw_log_uniform(rng, minimum, maximum):
    return round(minimum * (maximum / minimum) ** rng.random(), 2)


def draw_history(rng, duration_days, *signals, **history_options):
    """Generate a history with a random noise level, resolution and cycle, unless `history_options` sets them."""
    random_options = {
        "noise": rng.choice([0.1, 0.5, 1, 3, OPT100_NOISE_PPM]),
        "digits": rng.choice([0, 1, 1, 2]),
        "cycle_hours": 24 if duration_days > 150 else rng.choice([4, 8, 12]),
        "seed": rng.randrange(10**6),
    }
    return generate_history(duration_days, *signals, **random_options | history_options)


def build_noise(rng):
    """Noise and a cyclic load, with no fault."""
    amplitude_fraction, period_days = rng.uniform(0, 0.3), rng.uniform(3, 60)

    def compute_load_ppm(day, gas):
        return (
            HEALTHY_PPM[gas]
            * amplitude_fraction
            * np.sin(2 * np.pi * day / period_days).item()
            * (gas not in ("co", "co2"))
        )

    return draw_history(rng, 200, compute_load_ppm), {}


def build_fast_ramp(rng):
    ramp = make_ramp(rng.choice(FAULT_MIXES), draw_log_uniform(rng, 1.5, 150), 15, rng.uniform(18, 40))
    return draw_history(rng, 65, ramp, base_ppm=rng.choice([LOW_PPM, HEALTHY_PPM, AGED_PPM])), {}


def build_slow_ramp(rng):
    """A long-term rate near the typical one, which later stops."""
    mix = rng.choice(FAULT_MIXES)
    ppm_per_day = draw_log_uniform(rng, 0.2, 1.5) * (6 if "co" in mix else 1)
    ramp = make_ramp(mix, ppm_per_day, 20, rng.uniform(150, 300))
    return draw_history(rng, 380, ramp, base_ppm=rng.choice([HEALTHY_PPM, AGED_PPM, HEALTHY_PPM | {"co": 700}])), {}


def build_deescalation(rng):
    """A fault that slows to a moderate rate and then accelerates."""
    ramps = [
        make_ramp(THERMAL_MIX, rng.uniform(2, 4), 20, 45),
        make_ramp(THERMAL_MIX, rng.uniform(0.8, 2), 45),
        make_ramp(THERMAL_MIX, rng.uniform(1, 4), 130),
    ]
    return draw_history(rng, 180, *ramps), {}


def build_second_fault(rng):
    first_ramp = make_ramp(rng.choice(FAULT_MIXES[:4]), draw_log_uniform(rng, 1, 15), 12)
    second_ramp = make_ramp(rng.choice(FAULT_MIXES[:3]), draw_log_uniform(rng, 1, 40), rng.uniform(13, 28))
    return draw_history(rng, 36, first_ramp, second_ramp, cycle_hours=rng.choice([2, 4, 12])), {}


def build_step(rng):
    """An arc or another step, sometimes within the first few samples."""
    step = make_step(
        rng.choice([ARC_MIX, *FAULT_MIXES, {"c2h2": 0.2}]), draw_log_uniform(rng, 2, 80), rng.choice([1, 15])
    )
    return draw_history(rng, 35, step, base_ppm=rng.choice([LOW_PPM, HEALTHY_PPM])), {}


def build_outliers(rng):
    """Spikes and dips of one to three samples in single gases."""
    spikes = []
    for day in range(5, 40, 5):
        gas, amplitude_ppm = rng.choice(list(HEALTHY_PPM)[:5]), draw_log_uniform(rng, 1, 100) * rng.choice([1, 1, -1])
        spikes.append(make_step({gas: 1}, amplitude_ppm, day, day + rng.choice([0.1, 0.3, 0.5])))
    return draw_history(rng, 42, *spikes, cycle_hours=4), {}


def build_degassing(rng):
    """An abrupt or gradual fall of all gases, marked or not, followed by a rebound and a fault."""
    removed_fraction, duration_days = rng.uniform(0.15, 0.9), rng.choice([0.01, 0.01, 6])

    def compute_gain(day):
        progress = min(max(day - 25, 0) / duration_days, 1)
        return 1 - removed_fraction * progress * (0.85 + 0.15 * 0.97 ** (day - 25))

    ramp = make_ramp(THERMAL_MIX, draw_log_uniform(rng, 1, 10), rng.choice([15, 40, 120]))
    maintenance = rng.choice(["degassed", "calibrated", "monitor-replaced"])
    marks = rng.choice([[], [], [make_mark(24.9, maintenance)], [make_mark(rng.uniform(26, 50), maintenance, 24.9)]])
    return merge_by_time(draw_history(rng, 170, ramp, base_ppm=AGED_PPM, gain=compute_gain, cycle_hours=12), marks), {}


def build_recalibration(rng):
    """Two falls of single gases."""
    gases = rng.sample(["h2", "ch4", "c2h4", "c2h6"], 2)
    drop_days = 15, rng.uniform(20, 45)
    drops = [
        make_step({gas: -AGED_PPM[gas]}, rng.choice([0.15, 0.2, 0.5, 1.1]), day)
        for gas, day in zip(gases, drop_days, strict=True)
    ]
    return draw_history(rng, 55, *drops, base_ppm=AGED_PPM), {}


def build_stuck_channels(rng):
    samples = draw_history(rng, 40, make_ramp(THERMAL_MIX, 4, 22), cycle_hours=4)
    stuck_count, stuck_values = rng.choice([1, 2, 7]), samples[100].values
    for index in range(100, 200):
        samples[index] = replace(
            samples[index], values=stuck_values[:stuck_count] + samples[index].values[stuck_count:]
        )
    return samples, {}


def build_absent_channels(rng):
    """One or all gases have bad quality for a while, during a fault."""
    quality_code = rng.choice(
        [Quality.MISSING, Quality.MISSING, Quality.WARMING_UP, Quality.ABOVE_RANGE, Quality.DROPOUT]
    )
    bad_quality, end_day = (
        rng.choice([quality_code, {"c2h4": quality_code}, {"h2": quality_code}]),
        15 + rng.choice([1.5, 5, 10]),
    )
    ramp = make_ramp(THERMAL_MIX, draw_log_uniform(rng, 2, 10), rng.uniform(10, 22), 30)
    return draw_history(rng, 45, ramp, quality=lambda day: bad_quality if 15 <= day < end_day else None), {}


def build_laboratory_samples(rng):
    """A laboratory series with no monitor."""
    ppm_by_gas, day, samples = rng.choice([HEALTHY_PPM, AGED_PPM]), 0.0, []
    for _ in range(6):
        samples.append(make_laboratory_sample(day, ppm_by_gas))
        mix, increase_ppm = rng.choice(FAULT_MIXES[:4]), draw_log_uniform(rng, 3, 300)
        ppm_by_gas = {gas: round(ppm + mix.get(gas, 0) * increase_ppm, 1) for gas, ppm in ppm_by_gas.items()}
        day += rng.choice([7, 20, 90, 200])
    return samples, {"monitored": False}


def build_laboratory_comparison(rng):
    """Late laboratory results that deviate from the monitor."""
    samples = draw_history(rng, 160, base_ppm=AGED_PPM)
    for day in 30, 60, 110, 140, 152, 162:
        factor = rng.uniform(1, 2.5)
        samples.append(make_laboratory_sample(day, {gas: round(factor * ppm, 1) for gas, ppm in AGED_PPM.items()}))
    return samples, {}


def build_configured_limits(rng):
    ramp = make_ramp(THERMAL_MIX, draw_log_uniform(rng, 2, 20), 15, 30)
    limits = {
        "warning_ppm": (("ch4", 45.0),),
        "critical_ppm": (("ch4", 90.0),),
        "warning_ppm_per_day": (("c2h4", 1.0),),
        "critical_ppm_per_day": (("c2h4", 4.0),),
    }
    return draw_history(rng, 70, ramp), limits


def build_other_equipment(rng):
    transformer_fields = rng.choice(
        [{"fluid": "natural-ester"}, {"compartment": "tap-changer"}, {"tap_changer_communicates": True}]
    )
    ramps = make_ramp(ARC_MIX, draw_log_uniform(rng, 1, 20), 10), make_ramp(THERMAL_MIX, 60, 20)
    return draw_history(rng, 28, *ramps), transformer_fields


def build_clock_faults(rng):
    """Lost samples, a gap, and a step of the monitor's clock."""
    samples = draw_history(rng, 30, make_ramp(THERMAL_MIX, 8, 20), cycle_hours=rng.choice([2, 4]))
    samples = [sample for sample in samples if rng.random() > 0.3 and not to_time_s(10) < sample.time_s < to_time_s(13)]
    step_index, step_s = len(samples) // 2, rng.choice([-YEAR_S, -3 * DAY_S, 1.5 * DAY_S, YEAR_S])
    live_samples = to_live_samples(samples[:step_index]) + to_live_samples(samples[step_index:], step_s)
    return [*(Tick(sample.received_s), sample) for sample in live_samples], {}


def build_early_fault(rng):
    """A fault while the monitor's settling error still applies."""
    step = make_step(THERMAL_MIX, draw_log_uniform(rng, 100, 300), rng.uniform(0.5, 2))
    ramp = make_ramp(THERMAL_MIX, rng.uniform(1, 3), rng.uniform(6, 7.5))
    signal, base_ppm = rng.choice([(step, AGED_PPM), (ramp, LOW_PPM)])
    return draw_history(rng, 12, signal, base_ppm=base_ppm, noise=0.1, digits=2, cycle_hours=3), {}


def build_mixed_fault(rng):
    """Overheating, then a small amount of gas with a random composition and some acetylene."""
    mix = {gas: rng.random() ** 2 for gas in ("h2", "ch4", "c2h6", "c2h4")} | {"c2h2": rng.uniform(0, 0.4)}
    ramps = make_ramp(THERMAL_MIX, draw_log_uniform(rng, 1, 30), 10), make_ramp(mix, draw_log_uniform(rng, 1, 30), 12)
    return draw_history(rng, 20, *ramps, base_ppm=LOW_PPM, cycle_hours=4), {}


def build_sparse_samples(rng):
    ramp = make_ramp(THERMAL_MIX, rng.uniform(2, 8), 100)
    return draw_history(rng, 160, ramp, base_ppm=AGED_PPM, noise=OPT100_NOISE_PPM, cycle_hours=96), {}


def build_oil_failure(rng):
    """A collapse of CO and the hydrocarbons that may or may not be a degassing, and sometimes a recovery."""
    co2_fraction, co_fraction = draw_log_uniform(rng, 0.08, 1.2), draw_log_uniform(rng, 0.01, 0.7)
    base_ppm = rng.choice(
        [HEALTHY_PPM, HEALTHY_PPM | {"co": 100}, {gas: HEALTHY_PPM[gas] for gas in ("h2", "c2h4", "co")}]
    )
    fractions = dict.fromkeys(base_ppm, 0.1) | {"co": co_fraction * co2_fraction, "co2": co2_fraction}
    failed_ppm = {gas: ppm * fractions[gas] for gas, ppm in base_ppm.items()}
    samples = draw_history(rng, 30, make_step(THERMAL_MIX, rng.uniform(0, 30), 15), base_ppm=base_ppm, noise=0.5)
    return overwrite_samples(samples, failed_ppm, 12, rng.choice([20, 30])), {}


def build_gain_error(rng):
    oxide_gain, decay_days = rng.uniform(1.3, 4), rng.choice([3, 10])
    gains = {"co": oxide_gain, "co2": oxide_gain} | dict.fromkeys(("ch4", "c2h6"), oxide_gain * rng.uniform(1, 8))

    def compute_error_ppm(day, gas):
        return HEALTHY_PPM[gas] * (gains.get(gas, 1) - 1) * np.exp((12 - day) / decay_days).item() * (day >= 12)

    return draw_history(rng, 35, compute_error_ppm, noise=0.5), {}


def build_single_gas(rng):
    """A rise of one gas, or of the two gases of mild overheating, on a monitor that may measure nothing else."""
    mix, base_ppm = rng.choice(
        [
            ({"h2": 1}, {"h2": 40}),
            ({"composite": 1}, {"composite": 60}),
            ({"ch4": 1}, HEALTHY_PPM),
            ({"ch4": 0.4, "c2h6": 0.6}, HEALTHY_PPM),
        ]
    )
    return draw_history(
        rng, 30, make_ramp(mix, draw_log_uniform(rng, 1, 5), rng.choice([1, 15])), base_ppm=base_ppm, noise=0.5
    ), {}


def build_marginal_fault(rng):
    """A slow fault of random composition, sampled often, so that its time of detection follows the fault patterns."""
    mix = {gas: fraction * rng.uniform(0.2, 3) for gas, fraction in rng.choice(FAULT_MIXES[:3]).items()}
    base_ppm = rng.choice([LOW_PPM, LOW_PPM | {"c2h2": 4.5}])
    noise_ppm = {gas: rng.choice([0.05, 0.5]) for gas in base_ppm}
    return draw_history(rng, 9, make_ramp(mix, 1, 4), base_ppm=base_ppm, noise=noise_ppm, cycle_hours=1, digits=2), {}


def build_boundary_cases():
    """Return inputs by name. Each lies between the value of one parameter and twice that value."""
    generate_clean_history = partial(generate_history, noise=0.1, digits=2)
    healthy_samples = generate_history(20)

    def make_samples(*days, ppm_by_gas=HEALTHY_PPM):
        return [make_sample(day, ppm_by_gas) for day in days]

    return {
        "zero-channel": overwrite_samples(generate_history(75, cycle_hours=12), {"c2h2": 0}, 20, 75),
        "acetylene-step-in-noise": generate_history(20, make_step({"c2h2": 1}, 8, 15), noise=NOISE_PPM | {"c2h2": 1.5}),
        "air": overwrite_samples(healthy_samples, LOW_PPM | {"co": 2, "co2": 600}, 10, 20),
        "degassed-with-little-co": overwrite_samples(healthy_samples, LOW_PPM | {"co": 30, "co2": 550}, 10, 20),
        "growing-jump": generate_clean_history(14, make_step(CORONA_MIX, 10, 10), make_step(CORONA_MIX, 300, 10.1)),
        "drop-to-zero": generate_history(20, make_step({"h2": -1}, 99, 10), base_ppm=HEALTHY_PPM | {"h2": 45}),
        "gradual-drop": generate_clean_history(
            30, make_ramp({"c2h4": -1}, 0.6, 15, 21), base_ppm=LOW_PPM | {"c2h4": 4.5}
        ),
        "backdated-mark": merge_by_time(
            generate_history(45, make_step(THERMAL_MIX, 20, 20), make_ramp(THERMAL_MIX, 3, 28)),
            [make_mark(30, "calibrated", 19.9)],
        ),
        "co-step": generate_clean_history(25, make_step({"co": 1}, 80, 15), base_ppm=LOW_PPM),
        "absent-gas": generate_history(
            20, make_step(THERMAL_MIX, 90, 16.2), quality=lambda day: {"c2h4": Quality.MISSING * (15 < day < 17)}
        ),
        "small-acetylene-step": generate_clean_history(
            25, make_step({"c2h2": 1}, 1.2, 15, 15.1), make_step({"c2h2": 1}, 0.35, 15)
        ),
        "future-laboratory-sample": [replace(make_laboratory_sample(1.5, AGED_PPM), received_s=START_S)],
        "long-gap": [*healthy_samples, *make_samples(550)],
        "long-cycle": make_samples(0, 30, 60, 90, 990),
        "long-first-gap": make_samples(0, 5500),
        "clock-in-1985": to_live_samples(healthy_samples, 15 * YEAR_S - START_S),
        "backward-step": [*healthy_samples, *make_samples(-25, -24, -23)],
        "backfill-with-other-gas": [
            *healthy_samples,
            *make_samples(-90, -89, -88, ppm_by_gas=HEALTHY_PPM | {"c2h2": 5}),
            *make_samples(-190, -189, -188, ppm_by_gas=HEALTHY_PPM | {"co": 365}),
        ],
        "single-sample": [*to_live_samples(healthy_samples[:1]), Tick(START_S + 2 * DAY_S)],
        "burst": [*to_live_samples(generate_history(0.1, cycle_hours=0.1)), Tick(START_S + 9 * HOUR_S)],
        "shorter-cycle": [*make_samples(-3, -2, -1), *healthy_samples[:60], *make_samples(20)],
        "restart-after-a-gap": [
            sample
            for sample in generate_history(25, make_step(THERMAL_MIX, 15, 21))
            if not to_time_s(20) < sample.time_s < to_time_s(21.5)
        ],
    }


# Each builder takes a random generator and returns the engine's inputs and the fields of the Transformer.
SCENARIO_COUNTS = {
    build_noise: 6,
    build_fast_ramp: 16,
    build_slow_ramp: 14,
    build_deescalation: 6,
    build_second_fault: 16,
    build_step: 20,
    build_outliers: 8,
    build_degassing: 12,
    build_recalibration: 8,
    build_stuck_channels: 6,
    build_absent_channels: 12,
    build_laboratory_samples: 8,
    build_laboratory_comparison: 3,
    build_configured_limits: 4,
    build_other_equipment: 5,
    build_clock_faults: 6,
    build_early_fault: 10,
    build_mixed_fault: 24,
    build_sparse_samples: 4,
    build_oil_failure: 24,
    build_gain_error: 10,
    build_single_gas: 12,
    build_marginal_fault: 30,
}


def build_scenario(builder, seed):
    return builder(Random(f"{builder.__name__}-{seed}"))


SCENARIOS = {
    f"{builder.__name__.removeprefix('build_')}-{seed}": partial(build_scenario, builder, seed)
    for builder, scenario_count in SCENARIO_COUNTS.items()
    for seed in range(scenario_count)
}
SCENARIOS |= {name: lambda inputs=inputs: (inputs, {}) for name, inputs in build_boundary_cases().items()}
