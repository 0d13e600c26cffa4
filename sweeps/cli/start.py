"""The commands' entry points. They import almost nothing until Ctrl-C is taken care of."""

import os
import signal
import sys
from functools import partial
from importlib import import_module


def start(module: str) -> None:
    """Run the module's `main`, and exit."""
    usual = signal.getsignal(signal.SIGINT)
    if usual is signal.default_int_handler:  # a background job ignores the signal
        signal.signal(signal.SIGINT, _leave)
    # Read when torch loads. By default its threads spin 100 times as long, which on a busy machine
    # keeps out the very thread that they wait for.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    main = import_module(module).main
    try:
        signal.signal(signal.SIGINT, usual)
        sys.exit(main())
    except KeyboardInterrupt:  # before the command's own handling began
        _leave()


def _leave(*_: object) -> None:
    """Without an exception, which a library that is being imported may turn into another."""
    os.write(2, b"\nInterrupted.\n")
    os._exit(130)


sweep = partial(start, "sweeps.cli.hydra_app")
analyze = partial(start, "sweeps.analyze")
log = partial(start, "sweeps.log")
trace = partial(start, "sweeps.trace")
