"""Device profiles: the register map of a monitor model, read from a TOML file. `template.toml` documents each key."""

import difflib
import functools
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from monitor.config.section import ConfigSection, Seconds
from monitor.domain.events import AlarmKind, Severity
from monitor.domain.quantities import QUANTITIES, QUANTITY_TABLE, Quantity
from monitor.domain.units import IDENTITY, Unit

PROFILE_DIRECTORY = Path(__file__).resolve().parents[1] / "acquisition" / "modbus" / "profiles"
TEMPLATE_PATH = PROFILE_DIRECTORY / "template.toml"
MAX_PROFILE_BYTES = 256_000
ADDRESS_SPACE_SIZE = 65536

# Modbus function codes. Discrete inputs are single bits; registers are 16-bit words.
READ_DISCRETE_INPUTS, READ_HOLDING_REGISTERS, READ_INPUT_REGISTERS = 2, 3, 4
WORD_COUNT_BY_TYPE = frozendict(int16=1, uint16=1, int32=2, uint32=2, float32=2, uint64=4)
_PARITY_BY_LETTER = frozendict(n="none", e="even", o="odd")


def _normalize_parity(value: object) -> str:
    text = str(value).lower()
    return _PARITY_BY_LETTER.get(text, text)


NumberType = Literal["int16", "uint16", "int32", "uint32", "uint64", "float32"]
WordOrder = Literal["high-first", "low-first"]
FunctionCode = Literal[2, 3, 4]
UnitId = Annotated[int, Field(ge=0, le=255)]
BaudRate = Annotated[int, Field(ge=50, le=4_000_000)]
StopBits = Literal[1, 2]
ParityName = Literal["none", "even", "odd"]
Parity = Annotated[ParityName, BeforeValidator(_normalize_parity)]
_NonNegativeFloat = Annotated[float, Field(ge=0)]


class MissingWordOrderError(ValueError):
    """A profile has a multi-register number, and neither the profile nor the caller specifies the word order."""


class Point(ConfigSection):
    """A data point of the monitor. In the result of `load_profile`, `address` is the zero-based protocol address."""

    address: int
    function: FunctionCode = 3
    shared: bool = False  # common to all transformers on the monitor, so address_offset does not apply

    @property
    def address_count(self) -> int:
        return 1


class AddressRange(Point):
    """Addresses that are all defined, so that one request may span them."""

    count: int = Field(ge=1, le=ADDRESS_SPACE_SIZE)

    @property
    def address_count(self) -> int:
        return self.count


class NumericPoint(Point):
    """A number in one or more consecutive registers."""

    type: NumberType
    word_order: WordOrder = "high-first"
    swap_bytes: bool = False

    @property
    def address_count(self) -> int:
        return WORD_COUNT_BY_TYPE[self.type]

    @property
    def has_word_order(self) -> bool:
        return self.address_count > 1


class ValuePoint(NumericPoint):
    """The measured value of one quantity."""

    scale: float = Field(1.0, gt=0)
    unit: str | None = None  # after scaling; one of the quantity's `input_units`
    # Sentinels: raw bit patterns, compared before scaling.
    missing: tuple[int, ...] = ()
    clipped_high: tuple[int, ...] = ()
    clipped_low: tuple[int, ...] = ()
    # In the quantity's own unit.
    detection_limit: _NonNegativeFloat = 0.0
    maximum: float | None = Field(None, gt=0)
    noise: _NonNegativeFloat = 0.0
    noise_percent: _NonNegativeFloat = 0.0

    def get_conversion(self, quantity: Quantity) -> Unit:
        """Return the factor and offset that convert the raw number to the unit of `quantity`."""
        factor, offset = IDENTITY if self.unit is None else quantity.input_units[self.unit]
        return Unit(self.scale * factor, offset)

    @model_validator(mode="after")
    def _check_sentinels(self) -> Self:
        max_bits = (1 << 16 * self.address_count) - 1
        for bits in (*self.missing, *self.clipped_high, *self.clipped_low):
            if not 0 <= bits <= max_bits:
                raise ValueError(f"a sentinel must be the raw bits of the {self.type}, 0 to 0x{max_bits:X}, got {bits}")
        return self


class TimestampPoint(NumericPoint):
    """The time of the measurement, by the monitor's clock."""

    scale: float = Field(1.0, gt=0)  # converts the raw number to Unix seconds


class IdentityCheck(NumericPoint):
    """A constant, numeric or ASCII, that verifies the device model, the addressing and the word order."""

    type: NumberType = "uint16"
    equals: int | float | Annotated[str, Field(min_length=1, max_length=240, pattern=r"^[ -~]+$")]

    @property
    def address_count(self) -> int:
        return (len(self.equals) + 1) // 2 if isinstance(self.equals, str) else super().address_count

    @property
    def has_word_order(self) -> bool:
        return not isinstance(self.equals, str) and super().has_word_order


class FlagPoint(Point):
    """A condition on the masked bits of a register or a discrete input."""

    mask: int = Field(0xFFFF, ge=1, le=0xFFFF)
    when: Literal["set", "clear"] | Annotated[tuple[int, ...], Field(min_length=1)] = "set"

    def is_active(self, word: int) -> bool:
        """Return whether the bits of `word` under `mask` satisfy `when`."""
        masked_bits = word & self.mask
        if isinstance(self.when, tuple):
            return masked_bits in self.when
        return bool(masked_bits) == (self.when == "set")


class StatusFlag(FlagPoint):
    """A flag that sets the quality of the quantities in `applies_to`."""

    means: Literal["warming-up", "unreliable", "missing"]
    applies_to: tuple[str, ...] = QUANTITIES


class AlarmFlag(FlagPoint):
    """An alarm that the monitor itself raises. Flags with the same `name` form one alarm."""

    name: str = Field(pattern=r"^[a-z0-9][a-z0-9-]{0,39}$")
    bits: dict[Annotated[int, Field(ge=0, le=15)], str] = Field(default_factory=dict)
    text: str = ""
    kind: AlarmKind = "gas"
    severity: Severity = "advisory"
    optional: bool = False


class Profile(ConfigSection):
    """The contents of a profile file."""

    device: str
    source: str = "not stated"
    grade: Literal["vendor-manual", "transcription", "field-probing", "unverified"] = "unverified"
    tried_on_hardware: bool = False

    base: int = Field(ge=0)
    function: FunctionCode = 3
    word_order: WordOrder | None = None

    unit: UnitId = 1
    baud: BaudRate = 19200
    parity: Parity = "even"
    stop_bits: StopBits = 1
    timeout_seconds: Seconds = 2.0
    request_gap_seconds: _NonNegativeFloat = 0.0

    cycle_seconds: Seconds | None = None
    continuous: bool = False
    warm_up_seconds: _NonNegativeFloat = 0.0

    values: dict[str, ValuePoint] = Field(min_length=1)
    timestamp: TimestampPoint | None = None
    checks: tuple[IdentityCheck, ...] = ()
    status: tuple[StatusFlag, ...] = ()
    alarms: tuple[AlarmFlag, ...] = ()
    blocks: tuple[AddressRange, ...] = ()

    @property
    def provenance(self) -> str:
        hardware_status = "tried on hardware" if self.tried_on_hardware else "not tried on hardware"
        return f"{self.device}, {hardware_status}. Source ({self.grade.replace('-', ' ')}): {self.source}."

    def iterate_numeric_points(self) -> Iterator[tuple[str, NumericPoint]]:
        """Yield the profile key and the point of each value, identity check and timestamp."""
        yield from ((f"values.{name}", point) for name, point in self.values.items())
        yield from (("checks", check) for check in self.checks)
        if self.timestamp:
            yield "timestamp", self.timestamp

    @model_validator(mode="after")
    def _check_quantities(self) -> Self:
        for name in (*self.values, *(name for flag in self.status for name in flag.applies_to)):
            if name not in QUANTITY_TABLE:
                raise ValueError(f"'{name}' is not a quantity; use {', '.join(QUANTITIES)}")
        for name, point in self.values.items():
            quantity = QUANTITY_TABLE[name]
            if point.unit is None or point.unit in quantity.input_units:
                continue
            if not quantity.input_units:
                raise ValueError(f"values.{name}.unit: remove this key; {name} is always in {quantity.unit}")
            raise ValueError(
                f"values.{name}.unit: must be one of {', '.join(quantity.input_units)}, got {point.unit!r}"
            )
        return self


@functools.cache
def list_shipped_profiles() -> list[str]:
    """Return the names of the profiles in the package, without the template."""
    return sorted(path.stem for path in PROFILE_DIRECTORY.glob("*.toml") if path != TEMPLATE_PATH)


def find_profile(name: str, base_directory: Path) -> Path:
    """Return the path of the shipped profile `name`, or `name` as a path from `base_directory`. Raises ValueError."""
    shipped_names = list_shipped_profiles()
    if name.lower() in shipped_names:
        return PROFILE_DIRECTORY / f"{name.lower()}.toml"
    if name.endswith(".toml") or "/" in name:
        return (base_directory / name).absolute()
    similar_names = difflib.get_close_matches(name.lower(), shipped_names, n=1, cutoff=0.5)
    suggestion = f" (did you mean '{similar_names[0]}'?)" if similar_names else ""
    raise ValueError(
        f"unknown profile '{name}'{suggestion}; use {', '.join(shipped_names)}, or the path of your own .toml file"
    )


def read_profile(path: Path) -> Profile:
    """Return the profile at `path` with its addresses as written. Raises ValueError."""
    return _parse_profile(path, _read_profile_bytes(path))


def load_profile(name: str, word_order: WordOrder | None = None, address_offset: int = 0) -> Profile:
    """Return the profile `name`, a shipped name or a path, with protocol addresses and all defaults applied.

    `word_order` overrides the profile's, and `address_offset` is added to each address that is not `shared`.
    Raises ValueError.
    """
    path = find_profile(name, Path())
    return _resolve_profile(path, _read_profile_bytes(path), word_order, address_offset)


def _read_profile_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PROFILE_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_PROFILE_BYTES:
        raise ValueError(f"{path} is too large for a profile: the limit is {MAX_PROFILE_BYTES // 1000} kB")
    return content


@functools.lru_cache(maxsize=32)  # a large site references one profile hundreds of times
def _parse_profile(path: Path, content: bytes) -> Profile:
    try:
        return Profile.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except ValidationError as error:
        messages = "; ".join(map(_format_validation_error, error.errors()))
        raise ValueError(f"in {path}: {messages} ({TEMPLATE_PATH} documents each key)") from None
    except (ValueError, RecursionError) as error:
        raise ValueError(f"in {path}: {error}") from None


def _format_validation_error(detail: ErrorDetails) -> str:
    match detail["type"]:
        case "missing":
            message = "missing; this key is required"
        case "extra_forbidden":
            message = "unknown key"
        case "value_error":
            message = str(detail["ctx"]["error"])
        case _:
            message = detail["msg"]
    key_path = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in detail["loc"]).lstrip(".")
    return f"{key_path}: {message}" if key_path else message


@functools.lru_cache(maxsize=32)
def _resolve_profile(path: Path, content: bytes, word_order: WordOrder | None, address_offset: int) -> Profile:
    profile = _parse_profile(path, content)
    profile = profile.model_copy(update={"word_order": word_order or profile.word_order})
    resolved_fields: dict[str, object] = {
        key: tuple(_resolve_point(point, profile, address_offset) for point in getattr(profile, key))
        for key in ("checks", "status", "alarms", "blocks")
    }
    resolved_fields["values"] = {
        name: _resolve_point(point, profile, address_offset) for name, point in profile.values.items()
    }
    if profile.timestamp:
        resolved_fields["timestamp"] = _resolve_point(profile.timestamp, profile, address_offset)
    resolved_profile = profile.model_copy(update=resolved_fields)
    _check_numeric_points(resolved_profile)
    return resolved_profile


def _resolve_point(point: Point, profile: Profile, address_offset: int) -> Point:
    """Return `point` with its protocol address, and with the function code and word order of `profile` as defaults."""
    address = point.address - profile.base + (0 if point.shared else address_offset)
    resolved_fields: dict[str, object] = {"address": address}
    if "function" not in point.model_fields_set:
        resolved_fields["function"] = profile.function
    if isinstance(point, NumericPoint) and point.has_word_order and "word_order" not in point.model_fields_set:
        if profile.word_order is None:
            raise MissingWordOrderError(
                'the profile does not specify the word order: add word_order = "high-first" or "low-first", '
                "and verify it with `dga-monitor probe`"
            )
        resolved_fields["word_order"] = profile.word_order
    if not 0 <= address <= ADDRESS_SPACE_SIZE - point.address_count:
        raise ValueError(
            f"the profile's address {point.address} maps to protocol address {address}, and the point must lie within "
            f"0 to {ADDRESS_SPACE_SIZE - 1}: correct the address, the profile's base or address_offset"
        )
    return point.model_copy(update=resolved_fields)


def _check_numeric_points(profile: Profile) -> None:
    """Raise ValueError if a numeric point is not in registers, or overlaps another."""
    key_by_register: dict[tuple[int, int], str] = {}
    for key, point in profile.iterate_numeric_points():
        if point.function == READ_DISCRETE_INPUTS:
            raise ValueError(f"the profile's {key} needs function 3 or 4; function 2 reads single bits")
        for address in range(point.address, point.address + point.address_count):
            if (other_key := key_by_register.setdefault((point.function, address), key)) != key:
                raise ValueError(f"the profile's {other_key} and {key} overlap: correct an address or a type")
