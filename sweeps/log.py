"""Log finished sweeps to MLflow, from their folders alone."""

import argparse
import sys
from contextlib import suppress
from pathlib import Path

import yaml

from decoding import InputError
from sweeps.folder import SUMMARY
from sweeps.tracking import DEFAULT_EXPERIMENT, log_sweep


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
    try:
        for folder in [part for given in options.folders for part in _parts(given)]:
            logged = log_sweep(folder, experiment=options.experiment or _experiment_of(folder))
            if not logged.run_ids:
                sys.exit(logged.message)
            print(logged.message)
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _parts(folder: Path) -> list[Path]:
    """A sweep over several test sets has a subfolder for each."""
    if (folder / SUMMARY).is_file():
        return [folder]
    summaries = sorted(folder.glob(f"*/{SUMMARY}"))
    if not summaries:
        raise InputError(f"{folder} is not a finished sweep's folder: it has no {SUMMARY}.")
    return [summary.parent for summary in summaries]


def _experiment_of(folder: Path) -> str:
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError):
        return str(yaml.safe_load((folder / "config.yaml").read_bytes())["mlflow_experiment"])
    return DEFAULT_EXPERIMENT


if __name__ == "__main__":
    main()
