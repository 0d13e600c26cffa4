"""What a test set's inputs are, what they are called, and what scores them by default."""

from dataclasses import dataclass, replace

from decoding.languages import translates


@dataclass(frozen=True)
class Task:
    noun: str  # one input, in messages and reports
    unit: str  # inputs with one id, which seeds take whole and intervals resample
    has_audio: bool  # then sources are only the names of recordings
    metrics: tuple[str, ...]  # always computed. The first also compares lengths
    output_metric: str  # the one of them that can judge a single output
    normalizes_words: bool = False  # lengths are in the normalizer's words, not in BLEU's tokens


TEXT = Task("sentence", "document", False, ("bleu", "chrf"), "chrf")
QUESTIONS = replace(TEXT, noun="question")
SPEECH_TRANSLATION = replace(TEXT, noun="recording", unit="speaker", has_audio=True)
TRANSCRIPTION = Task("recording", "speaker", True, ("wer", "cer"), "wer", normalizes_words=True)


def task_of(is_speech: bool, langs: str | None, has_questions: bool = False) -> Task:
    """From what a reader found, which a summary stores."""
    if not is_speech:
        return QUESTIONS if has_questions else TEXT
    return SPEECH_TRANSLATION if translates(langs) else TRANSCRIPTION
