"""What the analyzer is given: finished sweeps and other toolkits' outputs, read back."""
