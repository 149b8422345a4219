"""The sources of readings and commands that arrive over MQTT."""
