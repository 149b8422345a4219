"""Static checks of the templates, which cover the branches that no other test renders."""

from pathlib import Path

import pytest
from jinja2 import Environment, nodes

from monitor.domain.events import AlarmEvent, AlarmStatus, AssetStatus, DiagnosisSummary
from monitor.domain.health import ConnectionHealth, Health
from monitor.domain.quantities import Quantity
from monitor.reporting import web

TEMPLATE_PATHS = sorted((Path(web.__file__).parent / "templates").glob("*.html"))
# The template variables whose classes are defined outside this package.
VARIABLE_TYPES = {
    "alarm": AlarmStatus,
    "connection": ConnectionHealth,
    "event": AlarmEvent,
    "gas_alarm": AlarmStatus,
    "health": Health,
    "quantity": Quantity,
    "status": AssetStatus,
    "summary": DiagnosisSummary,
    "worst_event": AlarmEvent,
}


def get_last_name(expression):
    """Return "b" for both `b` and `a.b`."""
    match expression:
        case nodes.Name(name=name) | nodes.Getattr(attr=name):
            return name
    return None


@pytest.mark.parametrize("path", TEMPLATE_PATHS, ids=lambda path: path.name)
def test_templates_use_only_existing_attributes_of_domain_classes(path):
    for access in Environment().parse(path.read_text()).find_all(nodes.Getattr):
        if variable_type := VARIABLE_TYPES.get(get_last_name(access.node)):
            assert hasattr(variable_type, access.attr), f"line {access.lineno}: {variable_type.__name__}.{access.attr}"
