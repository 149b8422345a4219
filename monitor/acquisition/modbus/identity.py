"""Detects a monitor that does not match its profile: a wrong constant, or a wrong word order."""

from collections.abc import Sequence

from monitor.acquisition.modbus.decode import decode_value
from monitor.acquisition.modbus.errors import ProfileMismatchError
from monitor.acquisition.modbus.registers import (
    OPPOSITE_WORD_ORDER,
    Block,
    Registers,
    decode_number,
    get_words,
    pack_words,
)
from monitor.config.modbus_profile import IdentityCheck, Profile
from monitor.domain.quantities import QUANTITY_TABLE
from monitor.domain.samples import Quality


def decode_constant(check: IdentityCheck, words: Sequence[int]) -> float | str:
    """Return `words` as the type of `check.equals`: a number, or ASCII text of the same length."""
    if isinstance(check.equals, str):
        return pack_words(check, words)[: len(check.equals)].decode("ascii", "replace")
    return decode_number(check, words)


def find_mismatch(profile: Profile, check: IdentityCheck, words: Sequence[int] | None) -> ProfileMismatchError | None:
    """Return the error if `words` do not hold the constant of `check`. `words` is None if the request was rejected."""
    block = Block.from_point(check)
    if words is None:
        outcome = "the request was rejected"
    elif (constant := decode_constant(check, words)) == check.equals:
        return None
    elif decode_constant(check, words[::-1]) == check.equals:
        return ProfileMismatchError(
            f"the constant in {block} has the opposite word order", f"{_format_word_order_fix(profile)}."
        )
    else:
        outcome = f"read {constant!r}"
    return ProfileMismatchError(
        f"expected {check.equals!r} in {block} of the {profile.device}, but {outcome}",
        "Correct the profile, unit or address_offset in the transformer's modbus table.",
    )


def score_word_order(profile: Profile, registers: Registers) -> int:
    """Return the count of impossible values in the opposite word order minus that in the order of `profile`.

    A negative score is evidence that the profile's word order is wrong.
    """
    score = 0
    for name, point in profile.values.items():
        if point.has_word_order:
            quantity, words = QUANTITY_TABLE[name], get_words(point, registers)
            _, quality = decode_value(quantity, point, words)
            _, reversed_quality = decode_value(quantity, point, words[::-1])
            score += (reversed_quality == Quality.IMPOSSIBLE) - (quality == Quality.IMPOSSIBLE)
    return score


def create_word_order_error(profile: Profile) -> ProfileMismatchError:
    """Return the error for a negative `score_word_order` under `profile`."""
    return ProfileMismatchError(
        "the values are plausible only in the opposite word order",
        f"{_format_word_order_fix(profile)}, unless the profile's addresses are off by one, which has the same effect.",
    )


def _format_word_order_fix(profile: Profile) -> str:
    if profile.word_order is None:
        return "Reverse each word_order in the profile"
    return f'Set word_order = "{OPPOSITE_WORD_ORDER[profile.word_order]}" in the transformer\'s modbus table'
