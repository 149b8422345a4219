"""Write the generated dashboards and alert rules to deploy/grafana."""

from . import generate_files

for path, text in generate_files().items():
    path.write_text(text, encoding="utf-8")
