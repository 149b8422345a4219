"""The running service: the threads, clocks and signals around the engine."""
