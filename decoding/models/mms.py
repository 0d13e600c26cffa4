"""CTC models that have an adapter and labels for each language, as MMS does."""

from pathlib import Path
from typing import NamedTuple

from decoding.errors import InputError
from decoding.hashes import file_hash
from decoding.languages import find_token
from decoding.models.checkpoint import Checkpoint
from decoding.models.files import check_file, summary


class LanguageAdapter(NamedTuple):
    name: str  # the model's own, such as deu
    file: Path
    hash: str


def language_adapter(checkpoint: Checkpoint, langs: str | None) -> LanguageAdapter | None:
    """None if the weights serve `langs` as they are saved."""
    home, saved = checkpoint.tokenizer_home, checkpoint.tokenizer_config.get("target_lang")
    if not (saved and checkpoint.config.get("adapter_attn_dim") and home.has("vocab.json")):
        return None
    names = {name.replace("-", "_"): name for name in home.json("vocab.json")}  # as `langs` allows
    if langs is None:
        if len(names) == 1:
            return None
        raise InputError(
            f"{checkpoint.name} has an adapter for each language. Name yours, as in langs=de."
        )
    if (found := find_token(langs.partition("-")[0], names)) is None:
        nearest = sorted(names, key=lambda name: (name[:2] != langs[:2], name))
        raise InputError(
            f"{checkpoint.name} does not serve langs={langs}: it has no single adapter for that. "
            f"Its codes are {', '.join(nearest[:8])}{', ...' * (len(names) > 8)}."
        )
    if (name := names[found]) == saved:
        return None
    check_file(file := _file(checkpoint, name))
    return LanguageAdapter(name, file, file_hash(file))


def _file(checkpoint: Checkpoint, name: str) -> Path:
    """MMS has over a thousand, so only this one is downloaded."""
    files = [f"adapter.{name}.{suffix}" for suffix in ("safetensors", "bin")]
    if checkpoint.revision and not any(map(checkpoint.has, files)):
        from decoding.models.hub import download_if_there

        repo, commit = checkpoint.name.partition("@")[0], checkpoint.revision
        try:
            any(download_if_there(repo, file, commit) for file in files)
        except Exception as error:  # the HTTP client's errors share no base with the hub's
            raise InputError(
                f"Downloading {files[0]} of {repo} failed ({summary(error.__cause__ or error)}). "
                "Check the connection."
            ) from error
    return checkpoint.folder / next(filter(checkpoint.has, files), files[0])
