"""The Duval figures as XY charts. The zone outlines come from the polygons that the methods classify with."""

import numpy as np
from grafana_foundation_sdk.builders import common, testdata, xychart
from grafana_foundation_sdk.models.common import AxisPlacement, LegendPlacement, TooltipDisplayMode
from grafana_foundation_sdk.models.dashboard import DataSourceRef
from grafana_foundation_sdk.models.xychart import PointShape, SeriesMapping, XYShowMode

from monitor.domain.quantities import QUANTITIES
from monitor.inference.methods.pentagons import Pentagon
from monitor.inference.methods.triangles import Triangle
from monitor.inference.methods.zones import Zone
from monitor.normalization.centroids import compute_triangle_centroid

from .components import FAULT_COLOURS, GREY, Style, build_colour_style, build_legend, build_overrides
from .queries import (
    ASSET_FILTER,
    FAULT_FILTER,
    LABORATORY_FILTER,
    MONITOR_FILTER,
    InfluxQlTarget,
    build_interval_query,
    build_latest_query,
    format_select,
)

_MIXED_DATASOURCE = DataSourceRef("datasource", "-- Mixed --")
_OUTLINE_DATASOURCE = DataSourceRef("grafana-testdata-datasource", "dga-zones")
_AXIS_MARGIN = 3.0  # in figure coordinates
_OUTLINE_INSET = 0.3  # in figure coordinates; keeps both colours visible on the boundary between two zones
_MAX_POINT_COUNT = 500


def _build_marker_style(
    mode: XYShowMode, size_px: int, colour: str, opacity_percent: int, shape: PointShape = PointShape.CIRCLE
) -> Style:
    return {
        "custom.show": mode,
        "custom.pointSize.fixed": size_px,
        "custom.fillOpacity": opacity_percent,
        "custom.pointShape": shape,
        "custom.lineWidth": 1,
        **build_colour_style(colour),
    }


_SERIES_STYLES = {
    "Gas not abnormal": _build_marker_style(XYShowMode.POINTS, 4, GREY, 30),
    "Path": _build_marker_style(XYShowMode.POINTS_AND_LINES, 5, "text", 50),
    "Laboratory": _build_marker_style(XYShowMode.POINTS, 9, "text", 0, PointShape.SQUARE),
    "Latest": _build_marker_style(XYShowMode.POINTS, 14, "text", 100),
}


def _build_outline_target(zone_number: int, zone: Zone) -> testdata.Dataquery:
    """Return the closed outline of `zone` as inline CSV, with each edge moved inwards by `_OUTLINE_INSET`."""
    vertices = np.array([complex(*vertex) for vertex in zone.vertices])
    edges = np.roll(vertices, -1) - vertices
    orientation = np.sign((vertices.conj() * edges).imag.sum())
    inward_normals = 1j * edges / abs(edges) * orientation
    bisectors = inward_normals + np.roll(inward_normals, 1)
    vertices += 2 * _OUTLINE_INSET / bisectors.conj()  # mitre join: the same distance from both edges
    rows = [f"{vertex.real:.2f},{vertex.imag:.2f}" for vertex in [*vertices, vertices[0]]]
    return (
        testdata.Dataquery()
        .ref_id(f"Zone{zone_number}")
        .datasource(_OUTLINE_DATASOURCE)
        .scenario_id("csv_content")
        .csv_content("\n".join([f"x,{zone.code}", *rows]))
    )


def _format_coordinate(figure: Triangle | Pentagon, axis: str, selector: str) -> str:
    """Return the InfluxQL expression of a sample's coordinate on `axis` ("x" or "y"), with an optional `selector`."""
    if isinstance(figure, Pentagon):
        return f'{selector}("pentagon_{axis}")'
    # The plotted point is a linear function of the stored centroid, fitted here on the three pure gases.
    axis_index = "xy".index(axis)
    pure_gases = np.eye(len(QUANTITIES))[list(figure.gases)]
    centroids, points = compute_triangle_centroid(pure_gases), figure.compute_points(pure_gases)
    scale, offset = np.polyfit(centroids[:, axis_index], points[:, axis_index], 1)
    return f'{selector}("triangle_{axis}") * {scale:.6f} + {offset:.6f}'


def _build_sample_targets(figure: Triangle | Pentagon, method: str) -> list[InfluxQlTarget]:
    """Return one target per series. They select samples, never means: a mean can lie in a zone that no sample is in."""

    def format_point_select(series_name: str, selector: str = "") -> str:
        x, y = (_format_coordinate(figure, axis, selector) for axis in "xy")
        return format_select({method: "Zone", "fault": "Verdict"}, selector, f'{x} AS "x"', f'{y} AS "{series_name}"')

    # A method that does not apply to the fluid or the compartment stores no zone, so no point is drawn.
    zone_filter = f"{ASSET_FILTER} AND \"{method}\" != 'none'"
    normal_filter = f"{zone_filter} AND {MONITOR_FILTER} AND \"fault\" = 'none'"
    path_filter = f"{zone_filter} AND {MONITOR_FILTER} AND {FAULT_FILTER}"
    laboratory_filter = f"{zone_filter} AND {LABORATORY_FILTER} AND $timeFilter"
    normal_name, path_name, laboratory_name, latest_name = _SERIES_STYLES
    queries = [
        build_interval_query(format_point_select(normal_name, "last"), "dga_diagnosis", normal_filter),
        build_interval_query(format_point_select(path_name, "last"), "dga_diagnosis", path_filter),
        build_latest_query(format_point_select(laboratory_name), "dga_diagnosis", laboratory_filter, _MAX_POINT_COUNT),
        build_latest_query(format_point_select(latest_name), "dga_diagnosis", f"{zone_filter} AND $timeFilter"),
    ]
    return [InfluxQlTarget(ref_id, query) for ref_id, query in zip("ABCD", queries, strict=True)]


def build_duval_panel(title: str, figure: Triangle | Pentagon, method: str) -> xychart.Panel:
    """Return a chart of the zones of `figure` and the samples. `method` is the InfluxDB field that holds the zone."""
    left, bottom = np.min(figure.frame, axis=0) - _AXIS_MARGIN
    right, top = np.max(figure.frame, axis=0) + _AXIS_MARGIN
    x_matcher = xychart.MatcherConfig().id("byName").options("x")
    outline_targets = [_build_outline_target(zone_number, zone) for zone_number, zone in enumerate(figure.zones, 1)]
    panel = (
        xychart.Panel()
        .title(title)
        .description(
            "For mineral oil; empty where the method does not apply. Every zone is a fault type, so a point indicates "
            "a fault only if the gas is abnormal. Hover over a sample to see its time, zone and verdict."
        )
        .datasource(_MIXED_DATASOURCE)
        .targets([*outline_targets, *_build_sample_targets(figure, method)])
        .max_data_points(_MAX_POINT_COUNT)
        # Manual mapping addresses frames by index, which shifts when a query returns no frame.
        .mapping(SeriesMapping.AUTO)
        .series([xychart.XYSeriesConfig().x(xychart.XychartXYSeriesConfigX().matcher(x_matcher))])
        .show(XYShowMode.LINES)
        .line_width(2)
        .point_size(xychart.XychartFieldConfigPointSize().fixed(5))
        .axis_placement(AxisPlacement.HIDDEN)
        .axis_grid_show(False)
        .min(round(bottom))
        .max(round(top))
        .override_by_name("x", build_overrides({"min": round(left), "max": round(right)}))
        .legend(build_legend(LegendPlacement.RIGHT))
        .tooltip(common.VizTooltipOptions().mode(TooltipDisplayMode.SINGLE))
    )
    zone_styles = {zone.code: build_colour_style(FAULT_COLOURS[zone.code]) for zone in figure.zones}
    for series_name, style in (zone_styles | _SERIES_STYLES).items():
        panel.override_by_name(series_name, build_overrides(style))
    return panel.span(12).height(16)
