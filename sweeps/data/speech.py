"""Whether a test set fits the model, where either may be for speech."""

from collections.abc import Sequence

from decoding import InputError
from decoding.clips import Clip
from sweeps.records.corpus import Corpus


def inputs_for(name: str, reads_audio: bool, corpus: Corpus) -> Sequence[Clip] | Sequence[str]:
    """What the model's tokenizer is given."""
    if corpus.task.has_audio and not reads_audio:
        raise InputError(
            f"{corpus.name} lists recordings, and {name} reads text. "
            "Give a speech model, such as model=openai/whisper-tiny."
        )
    if reads_audio and not corpus.task.has_audio:
        raise InputError(
            f"{name} reads audio, and {corpus.name} was read as text. Give data= a manifest of "
            "recordings. If this is one, name its column of audio files with columns.src=NAME."
        )
    return corpus.clips or corpus.sources or []
