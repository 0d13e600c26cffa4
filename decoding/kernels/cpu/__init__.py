"""The hot operations on a CPU."""
