"""The Modbus source. It sends only read requests, and never writes to a monitor.

Each module calls the next: `poller` (schedule), `device_poller` (samples and conditions), `reader` (one consistent
measurement), `bus` (one request at a time), `connection` (pymodbus).
"""
