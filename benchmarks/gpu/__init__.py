"""Checks and measurements of the code for GPUs. They import nothing of `sweeps`."""
