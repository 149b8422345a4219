"""Simulated monitors, for commissioning, the demo and tests. The daemon never imports this package.

`signals` generates values, `encode` converts them to registers, `device` adds the measuring cycle and injected faults,
`server` answers Modbus requests, and `substation` defines the demo's scenarios.
"""
