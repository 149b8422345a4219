"""The six fault types of IEC 60599, and their three families."""

FAULTS = ("PD", "D1", "D2", "T1", "T2", "T3")
DISCHARGES, THERMAL_FAULTS = FAULTS[1:3], FAULTS[3:]
FAULT_NAMES = {
    "PD": "partial discharge",
    "D1": "low-energy discharge",
    "D2": "high-energy discharge",
    "T1": "thermal fault under 300 °C",
    "T2": "thermal fault of 300–700 °C",
    "T3": "thermal fault over 700 °C",
}

FAMILIES = ("partial-discharge", "discharge", "thermal")
PARTIAL_DISCHARGE, DISCHARGE, THERMAL = FAMILIES
FAMILY_NAMES = {PARTIAL_DISCHARGE: "partial discharge", DISCHARGE: "discharge", THERMAL: "thermal fault"}
_FAMILY_BY_FAULT: dict[str | None, str] = {
    "PD": PARTIAL_DISCHARGE,
    **dict.fromkeys(DISCHARGES, DISCHARGE),
    **dict.fromkeys(THERMAL_FAULTS, THERMAL),
}


def get_family(fault: str | None) -> str | None:
    """Return the one of FAMILIES that contains `fault`, or None if `fault` is not one of FAULTS.

    >>> get_family("D2"), get_family(None)
    ('discharge', None)
    """
    return _FAMILY_BY_FAULT.get(fault)


def get_fault_name(fault: str | None, family: str | None) -> str | None:
    """Return the name of the type `fault`, or else of `family`, or None if there is neither.

    >>> get_fault_name("D1", "discharge"), get_fault_name(None, "thermal"), get_fault_name(None, None)
    ('low-energy discharge', 'thermal fault', None)
    """
    return FAULT_NAMES[fault] if fault else FAMILY_NAMES.get(family or "")
