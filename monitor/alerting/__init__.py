"""Stage 4: detects gassing and instrument faults, and manages the alarm life cycle."""
