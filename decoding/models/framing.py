"""What `langs` and `prompt` mean to each Hugging Face model: prefixes, templates and tokens."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any, NoReturn

from decoding.errors import InputError
from decoding.languages import differ, find_token, language_name
from decoding.models.checkpoint import Checkpoint
from decoding.models.generation import Generation
from decoding.models.options import PLACEHOLDER, LoadOptions
from decoding.models.tokenizer import DEFAULT_SOURCE_LIMIT, Frame
from decoding.models.vocabularies import HubVocabulary, MarianVocabulary, TransformersVocabulary

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}|__[a-z]{2,3}__")
_POSITIONS = ("max_position_embeddings", "n_positions", "max_seq_len")
# A language model's output shares positions with its prompt, so a source may not take them all.
_OUTPUT_RESERVE = 0.125


def frame_encoder_decoder(
    checkpoint: Checkpoint, vocabulary: HubVocabulary, generation: Generation, options: LoadOptions
) -> tuple[Frame, Generation]:
    """The frame, and the generation settings with the target language's token among them."""
    template = options.prompt or _task_prefix(checkpoint, options) + PLACEHOLDER
    if isinstance(vocabulary, MarianVocabulary) and not template.startswith(">>"):
        template = _marian_code(checkpoint, vocabulary, options) + template
    if isinstance(vocabulary, TransformersVocabulary):
        generation = _choose_languages(checkpoint, vocabulary, generation, options)
    before, after = vocabulary.special_tokens()

    config = checkpoint.config
    # T5's positions are relative: only its training length limits a source, and nothing an output.
    trained = checkpoint.tokenizer_config.get("model_max_length")
    trained = int(trained) if trained and trained < 1e9 else None  # "unlimited" is stored as 1e30
    source_limit = _positions(config, "encoder") or trained or config.get("n_positions")
    assert generation.start is not None
    frame = Frame(
        template,
        before,
        after,
        start=(generation.start,),
        source_limit=source_limit or DEFAULT_SOURCE_LIMIT,
        positions=_positions(config, "decoder"),
        embeddings=config.get("src_vocab_size") or config.get("vocab_size"),
    )
    return frame, generation


def frame_decoder_only(
    checkpoint: Checkpoint, vocabulary: HubVocabulary, options: LoadOptions
) -> Frame:
    tokenizer = vocabulary.tokenizer if isinstance(vocabulary, TransformersVocabulary) else None
    prompt = options.prompt
    before: tuple[int, ...] = ()
    if tokenizer is not None and tokenizer.chat_template:
        prompt = prompt or _instruction(options)
        # A prompt that spells out special tokens is already in the model's format.
        if not any(token in prompt for token in tokenizer.all_special_tokens):
            chat = [{"role": "user", "content": prompt}]
            prompt = tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
    elif prompt is None:
        raise InputError(
            f"{checkpoint.name} is a language model with no chat template, so it needs a prompt, "
            f"such as \"prompt='English: {PLACEHOLDER} German:'\"."
        )
    else:
        before, _ = vocabulary.special_tokens()  # a closing EOS would end the text to continue
    config = checkpoint.config.get("text_config") or checkpoint.config
    positions = next((config[key] for key in _POSITIONS if config.get(key)), None)
    limit = positions - int(positions * _OUTPUT_RESERVE) if positions else DEFAULT_SOURCE_LIMIT
    return Frame(
        prompt, before, source_limit=limit, positions=positions, embeddings=config.get("vocab_size")
    )


def _positions(config: dict[str, Any], side: str) -> int | None:
    nested = config.get(side) if isinstance(config.get(side), dict) else config
    key = "max_position_embeddings"
    return config.get(f"max_{side}_position_embeddings") or (nested or {}).get(key)


def _instruction(options: LoadOptions) -> str:
    source, target = language_name(options.source_lang), language_name(options.target_lang)
    if not (source and target):
        raise InputError(
            f"langs={options.langs} has a code whose language name is not known here. "
            f"Write the instruction yourself: \"prompt='Translate into ...: {PLACEHOLDER}'\"."
        )
    return (
        f"Translate this {source} text into {target}. Give only the translation.\n\n{PLACEHOLDER}"
    )


def _task_prefix(checkpoint: Checkpoint, options: LoadOptions) -> str:
    tasks = checkpoint.config.get("task_specific_params") or {}
    prefixes = {
        name.removeprefix("translation_").replace("_to_", "-"): task["prefix"]
        for name, task in tasks.items()
        if name.startswith("translation_") and task.get("prefix")
    }
    if prefixes and options.langs not in prefixes:
        _refuse(
            checkpoint,
            options,
            f"it has task prefixes for {', '.join(prefixes)}. For another task, give its prefix: "
            f"\"prompt='translate German to English: {PLACEHOLDER}'\"",
        )
    return prefixes.get(options.langs, "")


def _marian_code(checkpoint: Checkpoint, vocabulary: MarianVocabulary, options: LoadOptions) -> str:
    """The token by which a model with several target languages is told which to write."""
    source = checkpoint.tokenizer_config.get("source_lang") or "?"
    target = checkpoint.tokenizer_config.get("target_lang") or "?"
    codes = [piece for piece in vocabulary.ids if piece.startswith(">>") and piece.endswith("<<")]
    code = find_token(options.target_lang, codes)
    if differ(source, options.source_lang) or (not code and differ(target, options.target_lang)):
        _refuse(checkpoint, options, f"it translates {source}-{target}. Set langs to that")
    if codes and not code and language_name(target) is None:
        _refuse_language(checkpoint, options, options.target_lang, codes)
    return f"{code} " if code else ""


def _choose_languages(
    checkpoint: Checkpoint,
    vocabulary: TransformersVocabulary,
    generation: Generation,
    options: LoadOptions,
) -> Generation:
    """mBART, M2M100 and NLLB mark the source's language, and begin the output with the target's."""
    tokenizer = vocabulary.tokenizer
    if not hasattr(tokenizer, "set_src_lang_special_tokens"):
        return generation
    is_m2m = hasattr(tokenizer, "lang_token_to_id")
    known = tokenizer.lang_token_to_id if is_m2m else tokenizer.get_vocab()
    ids = {token: known[token] for token in known if _LANGUAGE_TOKEN.fullmatch(token)}
    source, target = (
        find_token(code, ids) or _refuse_language(checkpoint, options, code, ids)
        for code in (options.source_lang, options.target_lang)
    )
    tokenizer.src_lang = source.strip("_")
    vocabulary.hidden.update(ids.values())

    for token, index in ids.items():
        if token != target and index in (generation.start, *generation.rules.forced_first):
            _refuse(checkpoint, options, f"its generation settings fix the target as {token}")
    # The first mBART starts its decoder on the language; the later models on EOS, then that.
    is_first_mbart = type(tokenizer).__name__ == "MBartTokenizer"
    if generation.start == ids[target] or (is_first_mbart and not generation.rules.forced_first):
        return replace(generation, start=ids[target])
    return replace(generation, rules=replace(generation.rules, forced_first=(ids[target],)))


def _refuse_language(
    checkpoint: Checkpoint, options: LoadOptions, code: str, tokens: Collection[str]
) -> NoReturn:
    nearest_first = sorted(
        (token.strip("<>_") for token in tokens), key=lambda t: (t[:2] != code[:2], t)
    )
    listed = ", ".join(nearest_first[:8]) + (", ..." if len(tokens) > 8 else "")
    _refuse(checkpoint, options, f"it has no single token for {code}. Its codes are {listed}")


def _refuse(checkpoint: Checkpoint, options: LoadOptions, reason: str) -> NoReturn:
    raise InputError(f"{checkpoint.name} does not serve langs={options.langs}: {reason}.")
