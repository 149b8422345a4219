"""Validation of device profiles, and the contents of the shipped ones."""

import re

import pytest

from monitor.config.modbus import ModbusSource
from monitor.config.modbus_profile import PROFILE_DIRECTORY, TEMPLATE_PATH, Profile, load_profile
from tests.acquisition.modbus.helpers import write_profile

H2_ENTRY = 'values.h2 = { address = 0, type = "float32" }\n'


@pytest.mark.parametrize(
    ("body", "expected_message"),
    [
        ("", "values: missing; this key is required"),
        ("values = [", "custom.toml: Invalid value"),
        ("x = " + "[" * 5000, "custom.toml"),
        ("#" * 300_000, "too large"),
        (H2_ENTRY.replace("h2", "hydrogen"), "'hydrogen' is not a quantity; use h2"),
        (H2_ENTRY.replace("float32", "float"), "values.h2.type: Input should be 'int16'"),
        (H2_ENTRY.replace(" }", ', unit = "degC" }'), "values.h2.unit: must be one of ppm, ppb, percent, got 'degC'"),
        (H2_ENTRY.replace(" }", ", missing = [-1] }"), "values.h2: a sentinel must be the raw bits"),
        (H2_ENTRY.replace(" }", ", function = 6 }"), "values.h2.function: Input should be 2, 3 or 4"),
        (H2_ENTRY.replace(" }", ", function = 2 }"), "needs function 3 or 4"),
        (H2_ENTRY + H2_ENTRY.replace("h2", "co").replace("0", "1"), "values.h2 and values.co overlap"),
        (H2_ENTRY + "[[status]]\nadress = 1", "status[1].adress: unknown key"),
    ],
    ids=lambda text: text[-30:],
)
def test_an_invalid_profile_is_rejected_with_the_key_and_the_cause(tmp_path, body, expected_message):
    with pytest.raises(ValueError, match=re.escape(expected_message)):
        ModbusSource(host="127.0.0.1", profile=write_profile(tmp_path, body))


@pytest.mark.parametrize("path", sorted(PROFILE_DIRECTORY.glob("*.toml")), ids=lambda path: path.stem)
def test_each_shipped_profile_states_its_source_and_that_it_was_not_tried_on_hardware(path):
    profile = load_profile(str(path), "high-first")
    assert "source" in profile.model_fields_set
    assert "not tried on hardware" in profile.provenance
    assert "not tried on hardware" in path.read_text().lower()


def test_the_template_documents_every_key():
    schema, template_text = Profile.model_json_schema(), TEMPLATE_PATH.read_text()
    keys = {*table["properties"] for table in (schema, *schema["$defs"].values())}
    assert [key for key in keys if not re.search(rf"\b{key}\b", template_text)] == []
