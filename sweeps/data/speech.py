"""Whether a test set fits the languages and the model, where either may be for speech."""

from collections.abc import Sequence

from decoding import InputError
from decoding.clips import Clip
from decoding.languages import differ, language_name, short_spelling
from sweeps.corpus import Corpus
from sweeps.data.files import FileContent
from sweeps.data.languages import sides


def spoken_langs(manifest: FileContent, langs: str | None) -> str | None:
    stated, wanted = manifest.languages[0], sides(langs)[0]
    if stated and wanted and differ(stated, wanted):
        raise InputError(
            f"langs={langs} does not fit {manifest.name}, which gives the spoken language as "
            f"{language_name(stated)}."
        )
    return langs or (stated and short_spelling(stated))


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
