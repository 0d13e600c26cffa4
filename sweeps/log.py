"""Log finished sweeps to MLflow, from their folders alone."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from sweeps.command import plain_errors
from sweeps.folder import summary_paths
from sweeps.tracking import DEFAULT_EXPERIMENT, log_and_tell


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="decoding-log",
        description=__doc__,
        epilog="The store is MLFLOW_TRACKING_URI, or else mlflow.db in the working directory. "
        "Logging a sweep again adds no runs.",
    )
    parser.add_argument("folders", nargs="+", type=Path, metavar="SWEEP_FOLDER")
    parser.add_argument("--experiment", help="default: the sweep's own mlflow_experiment")
    options = parser.parse_args(arguments)
    with plain_errors():
        folders = [path.parent for given in options.folders for path in summary_paths(given)]
        if not log_and_tell({f: options.experiment or _experiment_of(f) for f in folders}):
            sys.exit(1)


def _experiment_of(folder: Path) -> str:
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        return str(yaml.safe_load((folder / "config.yaml").read_bytes())["mlflow_experiment"])
    return DEFAULT_EXPERIMENT


if __name__ == "__main__":
    main()
