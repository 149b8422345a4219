"""The Jinja environment that the page and the report share."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from monitor.domain.faults import FAMILY_NAMES, FAULT_NAMES, get_fault_name
from monitor.domain.quantities import FAULT_GASES, QUANTITY_TABLE, TRENDED_GASES
from monitor.domain.timestamps import format_time
from monitor.inference.diagnosis.reasons import capitalize_first_letter
from monitor.reporting.web import formatting
from monitor.reporting.web.charts import CHART_HEIGHT, CHART_WIDTH, format_readout_values
from monitor.reporting.web.display_status import STATUS_TITLES
from monitor.reporting.web.evidence import format_evidence
from monitor.reporting.web.figures import FIGURE_HEIGHT, FIGURE_WIDTH


def render_template(template_name: str, **context: object) -> str:
    """Render the file `template_name` of templates/ with the variables in `context`, which are HTML-escaped."""
    return _get_environment().get_template(template_name).render(context)


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("monitor.reporting.web"),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= {
        "capitalize_first_letter": capitalize_first_letter,
        "describe_transformer": formatting.describe_transformer,
        "format_age": formatting.format_age,
        "format_count": formatting.format_count,
        "format_date": formatting.format_date,
        "format_datetime": formatting.format_datetime,
        "format_duration": formatting.format_duration,
        "format_evidence": format_evidence,
        "format_fault": formatting.format_fault,
        "format_formula": formatting.format_formula,
        "format_iso_time": format_time,
        "format_number": formatting.format_number,
        "format_probability": formatting.format_probability,
        "format_readout_values": format_readout_values,
        "format_signed_number": formatting.format_signed_number,
    }
    environment.globals |= {
        "CHART_HEIGHT": CHART_HEIGHT,
        "CHART_WIDTH": CHART_WIDTH,
        "FAMILY_NAMES": FAMILY_NAMES,
        "FAULT_GASES": FAULT_GASES,
        "FAULT_NAMES": FAULT_NAMES,
        "FIGURE_HEIGHT": FIGURE_HEIGHT,
        "FIGURE_WIDTH": FIGURE_WIDTH,
        "MAIN_REPORT_QUANTITIES": (*TRENDED_GASES, "composite"),
        "MAJOR_CHART_QUANTITIES": (*FAULT_GASES, "composite"),  # these charts are taller
        "QUANTITY_TABLE": QUANTITY_TABLE,
        "STATUS_TITLES": STATUS_TITLES,
        "get_fault_name": get_fault_name,
    }
    return environment
