"""Connections, sockets and retries, shared by sources and outputs."""
