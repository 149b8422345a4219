"""Generator of the Grafana dashboards and alert rules. `python -m deploy.grafana.generator` writes the JSON files."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from .alerts import build_alert_rules
from .fleet import build_fleet_dashboard
from .health import build_health_dashboard
from .transformer import build_transformer_dashboard


def generate_files() -> dict[Path, str]:
    """Return the JSON text of each generated file, keyed by its absolute path."""
    output_directory = Path(__file__).parents[1]
    documents = {
        "dashboards/fleet.json": build_fleet_dashboard(),
        "dashboards/transformer.json": build_transformer_dashboard(),
        "dashboards/health.json": build_health_dashboard(),
        "provisioning/alerting/dga.json": build_alert_rules(),
    }
    encoder = JSONEncoder(indent=1, sort_keys=True, ensure_ascii=False)
    return {output_directory / name: encoder.encode(document) + "\n" for name, document in documents.items()}
