"""The SCADA outputs: one point table, served over Sparkplug B and Modbus TCP."""
