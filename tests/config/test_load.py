import pytest

from monitor.cli import main
from monitor.config.load import load_config

T1 = '[[transformers]]\nname = "T1"\nfluid = "mineral"\n'


@pytest.mark.parametrize(
    ("toml", "expected_text"),
    [
        ("", "transformers: missing; add a [[transformers]] table"),
        ("site = \n", "not valid TOML"),
        (f'sight = "x"\n{T1}', "sight: unknown key; did you mean `site`?"),
        (f'[MQTT]\nhost = "x"\n{T1}', "MQTT: unknown key; did you mean `mqtt`?"),
        (f"[mqtt]\nprot = 1\n{T1}", "mqtt.prot: unknown key; did you mean `port`?"),
        (f"[mqtt]\nport = 70000\n{T1}", "mqtt.port: Input should be less than or equal to 65535"),
        (f"[mqtt]\nport = true\n{T1}", "mqtt.port: must be a number or a string, got true"),
        (f'[mqtt]\nhost = "mqtt://u:hunter2@b:1883"\n{T1}', "mqtt.host: must be a host name or an IP address"),
        (f'[mqtt]\npassword = "hunter2"\n{T1}', "add `username`"),
        (f'[mqtt]\nusername = "u"\npassword_file = "missing"\n{T1}', "mqtt.password_file: cannot read"),
        (f'[mqtt]\nkey_file = "-----BEGIN PRIVATE KEY-----\\nhunter2"\n{T1}', "mqtt.key_file: must be a file path"),
        (f'[mqtt]\nca_file = "missing.pem"\n{T1}', "mqtt.ca_file: No such file"),
        (f'[mqtt]\nusername = "u"\npasword = "hunter2"\n{T1}', "did you mean `password`?"),
        (f'mqtt = "hunter2"\n{T1}', "mqtt: must be a table"),
        (f"[influxdb]\n{T1}", "influxdb: set either `database`"),
        (f'[influxdb]\nurl = "http://u:hunter2@h"\ndatabase = "d"\n{T1}', "influxdb.url: must contain no credentials"),
        (f'[web]\nlisten = "8650"\n{T1}', "web.listen: must be HOST:PORT"),
        (f'model = "missing.json"\n{T1}', "model: "),
        ('[transformers]\nname = "T1"', "start each entry with [[transformers]]"),
        ('[[transformers]]\nname = "T1"', "transformers[T1].fluid: missing; set it to one of mineral, "),
        (T1 + T1.replace("T1", "t1"), "'t1' is used 2 times"),
        (T1.replace("T1", "a\\nb"), "no backslash, control character"),
        (
            T1 + "limits = { warning_ppm = { hydrogen = 5 } }",
            "transformers[T1].limits.warning_ppm: `hydrogen` cannot have a limit",
        ),
        (T1 + 'mqtt = { topic = "a/#/b" }', "transformers[T1].mqtt.topic: must be a topic filter"),
        (T1 + 'mqtt = { topic = "a", units = { h2 = "kg" } }', "units.h2 must be one of ppm, ppb, percent"),
        (T1 + 'modbus = { host = "127.0.0.1", profile = "opt" }', "transformers[T1].modbus.profile: "),
        (T1 + 'modbus = { hots = "127.0.0.1", profile = "vaisala-opt100" }', "did you mean `host`?"),
    ],
)
def test_a_validation_error_names_the_key_and_shows_no_secret(toml, expected_text, tmp_path, capsys):
    (tmp_path / "site.toml").write_text(toml)
    assert main(["check", "--config", str(tmp_path / "site.toml")]) == 2
    message = capsys.readouterr().err
    assert expected_text in message
    assert "hunter2" not in message


def test_a_missing_file_is_an_error(tmp_path, capsys):
    assert main(["run", "--config", str(tmp_path / "missing.toml")]) == 2
    assert "cannot read the configuration" in capsys.readouterr().err


def test_the_environment_overrides_secret_files_which_override_the_toml(tmp_path, monkeypatch):
    path = tmp_path / "site.toml"
    path.write_text(f'\ufeffstate_dir = "state"\n[mqtt]\nport = 1\nusername = "a"\npassword = "file"\n{T1}')
    (tmp_path / "dga_mqtt__password").write_text("0123\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    monkeypatch.setenv("DGA_MQTT__PORT", "2")
    config = load_config(path)
    assert (config.mqtt.port, config.mqtt.username, config.mqtt.reveal_password()) == (2, "a", "0123")
    assert config.state_dir == tmp_path / "state"
    for password in ("12345", "true", '{"a": 1}', "1e3"):
        monkeypatch.setenv("DGA_MQTT__PASSWORD", password)
        assert load_config(path).mqtt.reveal_password() == password
        assert load_config(path).compute_fingerprint() == config.compute_fingerprint()


def test_the_default_broker_is_used_only_if_a_source_needs_it(tmp_path):
    path = tmp_path / "site.toml"
    path.write_text(T1)
    assert load_config(path).broker is None
    path.write_text(T1 + 'mqtt = { topic = "a" }')
    assert load_config(path).broker.host == "127.0.0.1"
