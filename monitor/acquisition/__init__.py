"""Stage 1: reads samples from Modbus monitors, MQTT topics and files."""
