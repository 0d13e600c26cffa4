"""Log finished sweeps to MLflow, from their folders alone."""

if __name__ == "__main__":
    from sweeps.cli.start import log

    log()

import argparse
import sys
from pathlib import Path

from sweeps.cli.exits import plain_errors
from sweeps.display import printable
from sweeps.folder import summary_paths
from sweeps.tracking import log_sweep


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="decoding-log",
        description=__doc__,
        epilog="The store is MLFLOW_TRACKING_URI, or else mlflow.db in the working directory. "
        "Logging a sweep again adds no runs.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="SWEEP_FOLDER")
    parser.add_argument("--experiment", help="default: MLFLOW_EXPERIMENT_NAME, or decoding-sweep")
    parser.add_argument(
        "--log-texts",
        choices=["true", "false"],
        help="whether to log the test set, outputs and report (default: only to a local store)",
    )
    options = parser.parse_args(arguments)
    log_texts = options.log_texts and options.log_texts == "true"
    failed = False
    with plain_errors():
        for folder in [path.parent for given in options.folders for path in summary_paths(given)]:
            logged = log_sweep(folder, experiment=options.experiment, log_texts=log_texts)
            stream = sys.stdout if logged.ok else sys.stderr
            print(printable(f"== {folder} =="), *logged.lines, sep="\n", file=stream)
            failed |= not logged.ok
    if failed:
        sys.exit(1)
