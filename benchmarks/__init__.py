"""Benchmarks of the daemon, the commands and the API. docs/performance.md gives the method and the results."""
