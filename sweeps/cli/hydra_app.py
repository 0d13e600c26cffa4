"""The `decoding-sweep` command, which `sweep.py` also runs."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import hydra
from hydra.core.utils import env_override
from hydra.errors import HydraException, OverrideParseException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from decoding import InputError
from sweeps.cli.exits import plain_errors
from sweeps.plan.keys import CONF, register_keys, unknown_key
from sweeps.plan.quotes import for_hydra


def main(arguments: list[str] | None = None) -> None:
    """Hydra composes the config and calls `hydra_plugins.decoding_sweep` with the whole grid."""
    typed = sys.argv
    with (
        plain_errors("Interrupted. Repeat the command to go on from what is stored."),
        hydra_errors(),
    ):
        words = for_hydra(typed[1:] if arguments is None else arguments)
        _refuse_hidden_config(words)
        register_keys()
        sys.argv = [typed[0], *words]  # where Hydra reads them
        try:
            hydra.main(str(CONF), "config", version_base="1.3")(_launched_job)()
        finally:
            sys.argv = typed


def _launched_job(config: DictConfig) -> None:
    """What a Hydra launcher runs on a worker."""
    if "shard" not in config:
        raise InputError(
            "This needs the grid sweeper. Leave hydra/sweeper as it is, "
            "and start a config file of your own with `defaults: [config, _self_]`."
        )
    from sweeps.run.shards import decode_shard

    decode_shard(Path(config.shard))


def _refuse_hidden_config(words: list[str]) -> None:
    """Hydra would find our config.yaml first, and ignore the user's without a word."""
    line = "\0".join(["", *words])
    folder = re.search(r"\0(?:-cd|--config-dir)[\0=]([^\0]+)", line)
    name = re.search(r"\0(?:-cn|--config-name)[\0=]([^\0]+)", line)
    if folder and (not name or Path(name[1]).stem == "config"):
        hidden = Path(folder[1], "config.yaml")
        if hidden.exists() and hidden.parent.resolve() != CONF:
            raise InputError(
                f"Hydra would ignore {hidden}. Rename it, say to mine.yaml, start it with "
                "`defaults: [config, _self_]` and add `-cn mine`."
            )


@contextmanager
def hydra_errors() -> Iterator[None]:
    """Turn Hydra's complaints about a config into an `InputError`."""
    try:
        with env_override({"HYDRA_FULL_ERROR": "1"}):  # makes Hydra raise, not print
            yield
    except (HydraException, OmegaConfBaseException) as error:
        raise InputError(_explained(error)) from error


def _explained(error: Exception) -> str:
    if isinstance(error, OverrideParseException):
        return (
            f"Cannot read {error.override}: {str(error).splitlines()[0]}\n"
            "Write key=value or key=a,b,c, and quote unusual text twice: \"key='some text'\"."
        )
    # Hydra's own advice, to add a +, would only hide the typo.
    if typo := re.match(r"Could not override '([^']*)'\.\nTo append", str(error)):
        if typo[1].startswith("hydra.launcher."):
            return f"The chosen launcher has no {typo[1]}. Choose one with hydra/launcher=."
        return str(unknown_key(typo[1]))
    message = re.split(r"\n\s*(?:Config search path|full_key):", str(error))[0].strip()
    message = message.replace("\t", "  ")  # Hydra indents its lists with tabs
    if re.search(r"hydra/launcher/(joblib|submitit_(local|slurm))'", message):
        return "That launcher is not installed. Install this package with its [cluster] extra."
    if isinstance(error.__cause__, OmegaConfBaseException):
        message = f"{message}\n{_explained(error.__cause__)}".strip()
    return message
