"""Finding a hub model: in the local cache if it is whole there, else by downloading it."""

from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from decoding.errors import InputError
from decoding.models.checkpoint import SMALL_FILES, WEIGHT_FILES, Checkpoint
from decoding.models.files import summary

_GENERATION = "generation_config.json"


def fetch(name: str) -> Checkpoint:
    """`name` is `owner/model`, or `owner/model@revision`."""
    repo, _, revision = name.partition("@")
    revision = revision or "main"
    try:
        folder = _cached(repo, revision) or _download(repo, revision)
    except errors.GatedRepoError as error:
        raise InputError(
            f"{repo} is gated. Accept its terms on the Hugging Face hub, then run `hf auth login`."
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repo} has no revision {revision} on the Hugging Face hub.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise InputError(
            f"model={name} is neither a path here nor a model on the Hugging Face hub. "
            "Check the spelling; for a private model, run `hf auth login`."
        ) from error
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        raise InputError(
            f"model={name} is not a path here, and downloading it from the Hugging Face hub "
            f"failed ({summary(error.__cause__ or error)}). "
            "Check the name and the connection, or give a folder."
        ) from error
    return Checkpoint(name, folder, revision=folder.name)


def _cached(repo: str, revision: str) -> Path | None:
    config = hub.try_to_load_from_cache(repo, "config.json", revision=revision)
    if not isinstance(config, str):
        return None
    cached = Checkpoint(repo, Path(config).parent)
    weights = cached.weight_files()
    has_weights = weights and all(map(Path.exists, weights))
    # None means never asked for; the cache also remembers a file that the model does not have.
    generation = hub.try_to_load_from_cache(repo, _GENERATION, revision=revision)
    has_generation = generation is not None or hub.constants.HF_HUB_OFFLINE
    return cached.folder if has_weights and has_generation and cached.has_vocabulary() else None


def _download(repo: str, revision: str) -> Path:
    """Weights come last, so that an interrupted download never looks whole."""
    folder = Path(hub.hf_hub_download(repo, "config.json", revision=revision)).parent
    commit = folder.name
    with suppress(errors.RemoteEntryNotFoundError):
        hub.hf_hub_download(repo, _GENERATION, revision=commit)
    nested = ["*/*"]  # exports for other runtimes
    small = list(SMALL_FILES)
    hub.snapshot_download(repo, revision=commit, allow_patterns=small, ignore_patterns=nested)
    for file in WEIGHT_FILES:
        patterns = [file, f"{file}.index.json", file.replace(".", "-*-of-*.")]
        hub.snapshot_download(repo, revision=commit, allow_patterns=patterns)
        if Checkpoint(repo, folder).weight_files():
            break
    return folder
