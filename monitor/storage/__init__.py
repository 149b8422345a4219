"""The state database, with all SQL, and the in-memory status cache."""
