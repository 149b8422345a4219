import pytest

from monitor.cli import main
from monitor.domain.quantities import QUANTITIES
from monitor.outputs.scada import points, registers
from tests.outputs.scada.control_room import SPARKPLUG, parse_point_list


@pytest.fixture
def export_points(tmp_path, capsys):
    def run_points(toml, names):
        tables = "".join(f'[[transformers]]\nname = "{name}"\nfluid = "mineral"\n' for name in names)
        (tmp_path / "site.toml").write_text(f'site = "north"\nstate_dir = "state"\n{toml}{tables}')
        status = main(["points", "--config", str(tmp_path / "site.toml")])
        out, err = capsys.readouterr()
        return status, parse_point_list(out), err

    return run_points


@pytest.mark.parametrize("table", [points.DAEMON_POINTS, points.TRANSFORMER_POINTS])
def test_no_two_points_share_a_register_or_a_name(table):
    sizes = {
        point.offset: registers.ENCODINGS[point.type].layout.size // 2 for point in table if point.offset is not None
    }
    used_offsets = [
        point.offset + word for point in table if point.offset is not None for word in range(sizes[point.offset])
    ]
    assert len(used_offsets) == len(set(used_offsets))
    assert max(used_offsets) < registers.BLOCK_REGISTERS
    assert len({point.name.casefold() for point in table}) == len(table)
    assert tuple(points.READINGS) == QUANTITIES


def test_the_point_list_follows_the_configuration_before_the_first_run(export_points, tmp_path):
    status, rows, warning = export_points(SPARKPLUG, ["T1", "=T2/A"])
    assert (status, "configuration's order" in warning, (tmp_path / "state").exists()) == (0, True, False)
    assert rows["_daemon", "DGA/Heartbeat"]["modbus_address"] == "0"
    assert list(rows["'=T2/A", "SIML/C2H2ppm"].values())[3:] == [
        *("ppm", "", "C2H2ppm", "1", "154", "2", "float32 high word first"),
        *("spBv1.0/grid/DDATA/north/=T2%2FA", "SIML/C2H2ppm", "Double"),
    ]
    assert "3=D2 (high-energy discharge)" in rows["T1", "DGA/Fault"]["codes"]


def test_more_transformers_than_addresses_are_refused(export_points):
    status, rows, error = export_points("[modbus_server]\n", map(str, range(1024)))
    assert (status, rows, "1,023" in error) == (2, {}, True)


@pytest.mark.parametrize("ids", ['group = "a/b"', 'group = ""', 'group = "a"\nprimary_host = "#"'])
def test_ids_that_would_be_topic_syntax_are_refused(export_points, ids):
    status, _, error = export_points(f"[sparkplug]\n{ids}\n", ["T1"])
    assert (status, "sparkplug." in error) == (2, True)
