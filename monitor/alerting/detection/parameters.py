"""The parameters of the detector. docs/detection.md describes the method.

Each comment ends with the origin of the value:

- a standard or a data sheet, by name;
- "fitted": optimized on the UK fleet with synthetic faults, as docs/validation.md describes;
- "observed": chosen from the instrument failures and the maintenance in that fleet;
- "policy": an operational choice.

Tuples by channel are in the order of `asset_limits.CHANNELS`: H2, CH4, C2H6, C2H4, C2H2, CO, CO2, composite. A "sigma"
is a standard deviation. A "typical" level is that of CIGRE TB 771, and a "typical" rate the upper end of the 90% range
of IEC 60599.
"""

# Noise

PRIOR_NOISE_PPM = (7.5, 5.0, 5.0, 5.0, 0.5, 5.0, 20.0, 7.5)  # the sigma at first; half the OPT100's repeatability
PRIOR_SAMPLE_COUNT = 8  # over which that prior decays by 1/e; policy
PRIOR_NOISE_FRACTION = 0.05  # of the level; the sigma assumed at a level that is new; a third of the IEC 60567 accuracy
NOISE_WINDOW_SAMPLE_COUNT = 60  # the effective length of the noise estimate; a standard error of about 10%
QUANTIZATION_FRACTION = 0.6  # of the resolution; rounding alone gives a noise estimate of up to 0.51
EXTRAPOLATION_FACTOR = 2.0  # times the confirmed step; how far the latest reading may continue it; fitted
SIGNIFICANT_SIGMAS = 3.0  # a smaller difference is noise; convention

# Instrument state

DROP_RATIO = 0.75  # of last week's level; dissolved gas does not fall below it by itself; observed
HOLD_DAYS = 2.0  # a drop is withheld for this long before it becomes the baseline; observed
DEBOUNCE_SAMPLE_COUNT = 3  # that confirm a drop, and raise or clear an instrument alarm; policy
NO_OIL_CO_FRACTION = 0.04  # of CO2; the most that an analyser reads with little oil; observed
AIR_CO_PPM = 5.0  # the most that an analyser reads with no oil; observed
AIR_CO2_PPM = 400.0  # the least, which is that of air; degassed oil gave 190 to 390; observed
GAIN_RATIO = 1.5  # ageing cannot raise both CO and CO2 by this factor within days; observed
GAIN_SPREAD_FACTOR = 4.0  # times the gain of the oxides; the largest gain of a hydrocarbon; observed
TRACE_PPM_FACTOR = 4.0  # times PRIOR_NOISE_PPM; a monitor may report a lower level as 0; policy
RECOVERY_DAYS = 3.0  # for a monitor to settle; a longer warm-up is a failure; observed
SETTLING_FRACTION = 0.08  # of the level; the sigma of a monitor that is settling; observed
REBOUND_FRACTION = 0.18  # of the gas removed by degassing, which diffuses back from the paper; observed
REBOUND_DAYS = 30.0  # the time constant of that diffusion; observed
MAX_ABSENCE_DAYS = 1.0  # a gas that has no usable value for longer is not measured; policy
STUCK_REPEAT_COUNT = 30  # summed over the noisy channels; by chance less often than 1e-9
ZERO_CHANNEL_DAYS = 30.0  # of exact zeros from a channel that was noisy; policy

# Gassing

# Of the running means. The first follows the latest sample. They are stored, so their number is part of the format.
TIME_CONSTANTS_DAYS = (1e-9, 0.15, 0.5, 1.5, 4.5, 13.5, 40.0, 120.0)
NOISE_FACTOR = 1.8  # times the white noise, as real noise is correlated and heavy-tailed; fitted
MIN_SIGMA_PPM = (0.25, 0.45, 0.65, 0.25, 0.19, 3.0, 15.0, 1.0)  # the drift that averaging does not remove; fitted
# The oxides are not scored.
WANDER_FRACTIONS = (0.016, 0.008, 0.05, 0.014, 0.03, 0.0, 0.0, 0.02)  # of the level; the sigma over 10 days; fitted
AGEING_FRACTION = 0.3  # of the typical rate; the sigma of gas generation with no fault; fitted
SCALE_WEIGHTS = (0.55, 1.0, 0.65, 0.25)  # of the squared score on the scales of 1.5, 4, 13 and 40 days; fitted
# The fractions of H2, CH4, C2H6, C2H4 and C2H2. By type, the median of the pooled training data. The last is
# overheating under 250 °C, zone O of Duval Pentagon 2, which those medians hide.
FAULT_PATTERNS = (
    ("partial-discharge", (0.91, 0.07, 0.01, 0.01, 0.0)),
    ("discharge", (0.52, 0.13, 0.03, 0.12, 0.2)),
    ("discharge", (0.46, 0.13, 0.02, 0.17, 0.23)),
    ("thermal", (0.28, 0.39, 0.15, 0.17, 0.0)),
    ("thermal", (0.1, 0.35, 0.18, 0.37, 0.0)),
    ("thermal", (0.13, 0.25, 0.09, 0.52, 0.0)),
    ("overheating", (0.08, 0.4, 0.45, 0.07, 0.0)),
)
# The score that confirms gassing, by its best explanation; fitted.
THRESHOLD_SIGMAS = frozendict(
    {
        "partial-discharge": 5.4,
        "discharge": 2.45,
        "thermal": 2.55,
        "overheating": 3.6,
        "single-gas": 7.0,
        "hydrogen-monitor": 4.4,
    }
)
MIN_PATTERN_FRACTION = 0.6  # of the squared score of any one hydrocarbon, which a pattern must explain; fitted
# Growth over four months that is a warning: of a hydrocarbon, and of a gas above its typical level; observed.
LONG_TERM_GROWTH_FRACTIONS = (0.38, 0.2)

# Episodes

ARCING_PPM = 2.0  # of new C2H2, for a critical alarm; a monitor cannot distinguish less from zero
CLEAR_ARC_PPM = 5.0  # of new C2H2, which confirms gassing whatever the noise; the typical level
RUNAWAY_DAYS = 30.0  # a runaway would take gas-free oil to a pre-failure level within this time; policy
ESCALATION_RATE_FACTOR = 2.0  # times the rate since the latest call-out; policy
QUIET_DAYS_RANGE = (7.0, 60.0)  # with no further rise, to end a fast and a slow episode; policy
SLOW_RATE_FRACTION = 0.5  # of the typical rate; a slower rise has stopped; policy
DEESCALATION_RATE_FACTORS = (2.0, 4.0)  # times the typical rate, to lower a warning and to restore it; policy
REDIAGNOSIS_FRACTION = 0.25  # of the increase; a change by this much is diagnosed again; policy
FAULT_SWITCH_ODDS = 3.0  # another type of the same family must be this much more probable; policy

# Levels

FAR_ABOVE_TYPICAL_FACTOR = 2.0  # times the typical level; policy
LEVEL_HOLD_SAMPLE_COUNT = 12  # valid samples that lower a level or end an episode; policy
STABILITY_DAYS = 14.0  # to show that gas is stable, or to obtain a laboratory result; policy
