"""Sweep decoding settings: `python sweep.py -m beam_size=1,2,3,5,10`."""

from sweeps.cli.start import sweep

if __name__ == "__main__":
    sweep()
