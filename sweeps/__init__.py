"""Plan a sweep, run it, and say what it shows."""
