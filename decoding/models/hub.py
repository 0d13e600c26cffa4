"""Finding a hub model: in the local cache if it is whole there, else by downloading it."""

import glob
from contextlib import suppress
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub import errors

from decoding.errors import InputError
from decoding.models.checkpoint import (
    ADAPTER_CONFIG,
    ADAPTER_WEIGHTS,
    PROCESSOR_FILES,
    SMALL_FILES,
    WEIGHT_FILES,
    Checkpoint,
)
from decoding.models.files import summary
from decoding.notes import Note

_CONFIGS = ("config.json", ADAPTER_CONFIG)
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


def download_if_there(repo: str, file: str, revision: str) -> str | None:
    try:
        return hub.hf_hub_download(repo, file, revision=revision)
    except errors.RemoteEntryNotFoundError:
        return None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise
    except Exception as error:
        # A mirror's 404 may give no reason, and then comes wrapped as a failure to connect.
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(answer, "status_code", None) == 404 for answer in answers):
            return None
        raise


def _cached(repo: str, revision: str) -> Path | None:
    found = (hub.try_to_load_from_cache(repo, file, revision=revision) for file in _CONFIGS)
    if (config := next((path for path in found if isinstance(path, str)), None)) is None:
        return None
    cached = Checkpoint(repo, Path(config).parent)
    if cached.adapter_files():
        return cached.folder  # they are downloaded last
    weights = cached.weight_files()
    has_weights = weights and all(map(Path.exists, weights))
    # None means never asked for; the cache also remembers a file that the model does not have.
    generation = hub.try_to_load_from_cache(repo, _GENERATION, revision=revision)
    has_generation = generation is not None or hub.constants.HF_HUB_OFFLINE
    has_rest = cached.processor_files() if cached.is_ctc else has_generation
    is_whole = has_weights and has_rest and cached.has_vocabulary()
    return cached.folder if is_whole and not _has_adapter(repo, cached.folder.name) else None


def _has_adapter(repo: str, commit: str) -> bool:
    """Another program may have cached the weights and not the adapter beside them. Asks once."""
    note = Note("adapter", repo, commit)
    if (answer := note.read()) is None:
        with suppress(Exception):  # with no connection, the cache is all there is
            files = hub.model_info(repo, revision=commit, timeout=2).siblings or ()
            note.write(answer := any(file.rfilename == ADAPTER_CONFIG for file in files))
    return bool(answer)


def _download(repo: str, revision: str) -> Path:
    """Weights come last, so that an interrupted download never looks whole."""
    config = download_if_there(repo, "config.json", revision)
    config = config or hub.hf_hub_download(repo, ADAPTER_CONFIG, revision=revision)
    fetched, commit = Checkpoint(repo, Path(config).parent), Path(config).parent.name

    def download(*patterns: str) -> None:
        nested = "*/*"  # exports for other runtimes
        hub.snapshot_download(
            repo, revision=commit, allow_patterns=list(patterns), ignore_patterns=nested
        )

    download_if_there(repo, _GENERATION, commit)
    download(*SMALL_FILES, *PROCESSOR_FILES, ADAPTER_CONFIG)
    Note("adapter", repo, commit).write(fetched.has(ADAPTER_CONFIG))
    for file in WEIGHT_FILES:
        download(file, f"{file}.index.json")
        if weights := fetched.weight_files():
            if shards := [glob.escape(path.name) for path in weights if not path.exists()]:
                download(*shards)
            break
    if fetched.has(ADAPTER_CONFIG):
        download(*ADAPTER_WEIGHTS)
    return fetched.folder
