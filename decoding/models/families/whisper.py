"""Whisper: its weights, the tokens that name a language and a task, and its sources."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from decoding.audio import AudioSource, audio_sources
from decoding.errors import InputError
from decoding.kernels.mel import HOP, RATE
from decoding.languages import language_code, translates
from decoding.models.checkpoint import Checkpoint, Tensors
from decoding.models.families import bart
from decoding.models.generation import Generation
from decoding.models.options import LoadOptions
from decoding.models.tokenizer import Frame, FramedTokenizer
from decoding.models.vocabularies import HubVocabulary
from decoding.protocol import Columns, Source
from decoding.transformer.audio_encoder import STRIDES
from decoding.transformer.weights import TransformerWeights

TOKENS_A_SECOND = 4  # a clip's length, for relative limits: about what English speech needs
_OWN_CODES = {"jv": "jw", "nb": "no"}
_MULTILINGUAL_TOKENS = 51_865

activation_name = bart.activation_name


def weights(config: bart.Config, tensors: Tensors, activation: Any) -> TransformerWeights:
    convolutions = tensors.affine("encoder.conv1"), tensors.affine("encoder.conv2")
    return replace(bart.weights(config, tensors, activation), convolutions=convolutions)


def frame_whisper(
    checkpoint: Checkpoint, vocabulary: HubVocabulary, generation: Generation, options: LoadOptions
) -> tuple[Frame, Generation]:
    if options.prompt is not None:
        raise InputError(f"{checkpoint.name} reads audio, and takes no prompt.")
    assert generation.start is not None
    names, config = [*_task(checkpoint, options.langs), "notimestamps"], checkpoint.config
    tokens = vocabulary.split([f"<|{name}|>" for name in names])
    for name in (name for name, own in zip(names, tokens, strict=True) if len(own) != 1):
        raise InputError(
            f"{checkpoint.name} does not serve langs={options.langs}: it has no token <|{name}|>."
        )
    frame = Frame(
        start=(generation.start, *(token for [token] in tokens)),
        source_limit=config["max_source_positions"],
        positions=config["max_target_positions"],
        embeddings=config["vocab_size"],
    )
    # Each toolkit's own limit. For Whisper alone, CTranslate2 leaves the EOS out of a length.
    own_rules = {"max_len": config["max_target_positions"] // 2, "min_len": 0}
    own_rules |= {"length_offset": -1, "cut_offset": 1}
    settings = generation.settings | {"max_len": _room(frame)}
    return frame, replace(generation, settings=settings, by_preset={"ctranslate2": own_rules})


def _task(checkpoint: Checkpoint, langs: str | None) -> list[str]:
    if langs is None:
        raise InputError(
            f"{checkpoint.name} must be told the spoken language. Add it, as in langs=de, "
            "or langs=de-en to translate."
        )
    spoken, _, written = langs.partition("-")
    code = language_code(spoken) or spoken.lower()
    if translates(langs) and language_code(written) != "en":
        raise InputError(
            f"{checkpoint.name} does not serve langs={langs}: it translates only into English. "
            f"To transcribe, say langs={spoken}."
        )
    stated = checkpoint.has("generation_config.json") and checkpoint.json("generation_config.json")
    usual = checkpoint.config["vocab_size"] >= _MULTILINGUAL_TOKENS
    if (stated or {}).get("is_multilingual", usual):
        return [_OWN_CODES.get(code, code), "translate" if translates(langs) else "transcribe"]
    if code != "en":
        raise InputError(f"{checkpoint.name} does not serve langs={langs}: it knows only English.")
    return []


def whisper_framing(checkpoint: Checkpoint, frame: Frame, generation: Generation) -> dict[str, Any]:
    """What a script needs beyond a text model's `framing`."""
    return {
        "context": list(frame.start or ()),
        "banned_first": list(generation.rules.banned_first),
        "by_preset": generation.by_preset,
        "mel_bins": checkpoint.config["num_mel_bins"],
        "longest_seconds": longest_seconds(frame),
        "tokens_a_second": TOKENS_A_SECOND,
        "positions": _room(frame),
    }


def longest_seconds(frame: Frame) -> int:
    return frame.source_limit * math.prod(STRIDES) * HOP // RATE


def _room(frame: Frame) -> int:
    assert frame.positions and frame.start
    return frame.positions - len(frame.start)


class WhisperTokenizer(FramedTokenizer):
    def encode(self, sentences: Sequence[Any], columns: Columns | None = None) -> list[Source]:
        frame = self._frame
        return [
            replace(
                source,
                length=math.ceil(TOKENS_A_SECOND * source.seconds),
                context=frame.start or (),
                room=_room(frame),
            )
            for source in audio_sources(sentences, longest_seconds(frame), self._truncate)
        ]

    def decode(self, outputs: Sequence[Sequence[int]]) -> list[str]:
        return [text.strip() for text in super().decode(outputs)]

    def spell(self, source: Source) -> str:
        assert isinstance(source, AudioSource)
        return f"{source.clip} ({source.seconds:.1f} s) {self._vocabulary.spell(source.context)}"
