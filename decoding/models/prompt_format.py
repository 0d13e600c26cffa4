"""What `langs` and `prompt` mean to each Hugging Face model: prefixes, templates and tokens."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any, NoReturn

from decoding.errors import InputError
from decoding.languages import differ, find_token, language_code, language_name
from decoding.models import chat
from decoding.models.checkpoint import Checkpoint
from decoding.models.generation import Generation
from decoding.models.options import LoadOptions
from decoding.models.tokenizer import DEFAULT_SOURCE_LIMIT, Frame
from decoding.models.vocabularies import HubVocabulary, TransformersVocabulary
from decoding.prompts import PLACEHOLDER
from decoding.settings import MAX_LENGTH

_LANGUAGE_TOKEN = re.compile(r"[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}|__[a-z]{2,3}__")
_MADLAD_TOKEN = re.compile(r"<2[a-z]{2,3}(_\w+)?>")
_POSITIONS = ("max_position_embeddings", "n_positions", "max_seq_len")
# A language model's output shares positions with its prompt, so a source may not take them all.
_OUTPUT_RESERVE = 0.125


def frame_encoder_decoder(
    checkpoint: Checkpoint, vocabulary: HubVocabulary, generation: Generation, options: LoadOptions
) -> tuple[Frame, Generation]:
    """The frame, and the generation settings with the target language's token among them."""
    config = checkpoint.config
    template = options.template or _prefix(checkpoint, vocabulary, options) + PLACEHOLDER
    if config["model_type"] == "marian" and not template.startswith(">>"):
        template = _marian_code(checkpoint, vocabulary, options) + template
    languages: Collection[int] = ()
    if isinstance(vocabulary, TransformersVocabulary):
        generation = _choose_languages(checkpoint, vocabulary, generation, options)
        languages = vocabulary.hidden
    before, after = vocabulary.special_tokens()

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
        opens_with_language=any(token in languages for token in before),
        columns=options.columns,
    )
    return frame, generation


def frame_decoder_only(
    checkpoint: Checkpoint, vocabulary: HubVocabulary, generation: Generation, options: LoadOptions
) -> tuple[Frame, str]:
    """The frame, and in a few words what became of the prompt."""
    tokenizer = vocabulary.tokenizer if isinstance(vocabulary, TransformersVocabulary) else None
    prompt, treatment = options.prompt, "prompt as written"
    before, _ = vocabulary.special_tokens()  # a closing EOS would end the text to continue
    if tokenizer is None or not tokenizer.chat_template:
        if (prompt := options.template) is None:
            raise InputError(
                f"{checkpoint.name} is a language model with no chat template, so it needs a "
                f"prompt, such as \"prompt='English: {PLACEHOLDER} German:'\"."
            )
    elif isinstance(prompt, str) and chat.spells_special_token(tokenizer, prompt):
        before = ()  # it is in the model's format already
    elif isinstance(prompt, str) and not chat.is_tuned_to_chat(
        checkpoint, tokenizer, generation.rules.eos
    ):
        treatment += ", as for a base model: its chat template ends no turn with its EOS"
    else:
        languages = None
        if chat.takes_languages(tokenizer):  # and writes the instruction itself
            _require_langs(checkpoint, options, "is told its languages in its chat template")
            languages, prompt = (options.source_lang, options.target_lang), prompt or PLACEHOLDER
        message = prompt or _instruction(checkpoint, options)
        prompt, before = chat.in_chat_template(checkpoint, tokenizer, message, languages), ()
        treatment = "prompt inside its chat template"
    config = checkpoint.config.get("text_config") or checkpoint.config
    stated = _language_model_positions(config)
    positions = stated or _default_positions(checkpoint)
    limit = positions - int(positions * _OUTPUT_RESERVE) if positions else DEFAULT_SOURCE_LIMIT
    if not stated and positions and positions - limit >= MAX_LENGTH:
        positions = None  # they end no output, and so stay out of the keys in users' stores
    frame = Frame(
        prompt,
        before,
        columns=options.columns,
        source_limit=limit,
        positions=positions,
        embeddings=config.get("vocab_size"),
    )
    return frame, treatment


def _language_model_positions(config: dict[str, Any]) -> int | None:
    return next((config[key] for key in _POSITIONS if config.get(key)), None)


def _default_positions(checkpoint: Checkpoint) -> int | None:
    """A configuration may leave out what equals transformers' default, as Gemma 3's does."""
    from decoding.models.pretrained import text_config

    with suppress(Exception):  # loading the model will name what is wrong with it
        return _language_model_positions(text_config(checkpoint))
    return None


def _positions(config: dict[str, Any], side: str) -> int | None:
    nested = config.get(side) if isinstance(config.get(side), dict) else config
    key = "max_position_embeddings"
    return config.get(f"max_{side}_position_embeddings") or (nested or {}).get(key)


def _instruction(checkpoint: Checkpoint, options: LoadOptions) -> str:
    _require_langs(checkpoint, options, "needs an instruction", f"Answer briefly: {PLACEHOLDER}")
    source, target = language_name(options.source_lang), language_name(options.target_lang)
    if not (source and target):
        raise InputError(
            f"langs={options.langs} has a code whose language name is not known here. "
            f"Write the instruction yourself: \"prompt='Translate into ...: {PLACEHOLDER}'\"."
        )
    return (
        f"Translate this {source} text into {target}. Give only the translation.\n\n{PLACEHOLDER}"
    )


def _prefix(checkpoint: Checkpoint, vocabulary: HubVocabulary, options: LoadOptions) -> str:
    """MADLAD's token for the target language, or T5's words for the task."""
    if checkpoint.config["model_type"].endswith("t5"):
        targets = list(filter(_MADLAD_TOKEN.fullmatch, vocabulary.tokens()))
        if any(language_code(token[2:-1]) for token in targets):
            return _target_token(checkpoint, options, targets)
    tasks = checkpoint.config.get("task_specific_params") or {}
    prefixes = {
        name.removeprefix("translation_").replace("_to_", "-"): task["prefix"]
        for name, task in tasks.items()
        if name.startswith("translation_") and task.get("prefix")
    }
    if not prefixes:
        return ""
    _require_langs(checkpoint, options, "is told its task by a prefix", PLACEHOLDER)
    asked = _plain_codes(options.langs or "")
    prefix = next((prefixes[pair] for pair in prefixes if _plain_codes(pair) == asked), None)
    return prefix or _refuse(
        checkpoint,
        options,
        f"it has task prefixes for {', '.join(prefixes)}. For another task, give its prefix: "
        f"\"prompt='translate German to English: {PLACEHOLDER}'\"",
    )


def _plain_codes(pair: str) -> list[str]:
    return [language_code(side) or side for side in pair.split("-")]


def _target_token(checkpoint: Checkpoint, options: LoadOptions, tokens: list[str]) -> str:
    """How a source begins for a model that writes several languages."""
    _require_langs(checkpoint, options, "writes several languages", f"{min(tokens)} {PLACEHOLDER}")
    token = find_token(options.target_lang, tokens)
    return f"{token or _refuse_language(checkpoint, options, options.target_lang, tokens)} "


def _marian_code(checkpoint: Checkpoint, vocabulary: HubVocabulary, options: LoadOptions) -> str:
    source = checkpoint.tokenizer_config.get("source_lang") or "?"
    target = checkpoint.tokenizer_config.get("target_lang") or "?"
    codes = [piece for piece in vocabulary.tokens() if piece[:2] == ">>" and piece[-2:] == "<<"]
    asked_source, asked_target = options.langs.split("-") if options.langs else (source, target)
    code = find_token(asked_target, codes)
    if differ(source, asked_source) or (not code and differ(target, asked_target)):
        _refuse(
            checkpoint, options, f"it translates {source}-{target}. Give a test set of that pair"
        )
    if codes and language_name(target) is None:  # a group of languages
        return _target_token(checkpoint, options, codes)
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
    _require_langs(checkpoint, options, "marks its languages with tokens")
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


def _require_langs(
    checkpoint: Checkpoint, options: LoadOptions, reason: str, prompt: str | None = None
) -> None:
    if options.langs is None:
        instead = f", or give the task yourself, such as \"prompt='{prompt}'\"" if prompt else ""
        raise InputError(
            f"{checkpoint.name} {reason}, and the languages are not known. "
            f"Add them, such as langs=en-de{instead}."
        )


def _refuse_language(
    checkpoint: Checkpoint, options: LoadOptions, code: str, tokens: Collection[str]
) -> NoReturn:
    nearest_first = sorted(
        (token.removeprefix("<2").strip("<>_") for token in tokens),
        key=lambda t: (t[:2] != code[:2], t),
    )
    listed = ", ".join(nearest_first[:8]) + (", ..." if len(tokens) > 8 else "")
    _refuse(checkpoint, options, f"it has no single token for {code}. Its codes are {listed}")


def _refuse(checkpoint: Checkpoint, options: LoadOptions, reason: str) -> NoReturn:
    raise InputError(f"{checkpoint.name} does not serve langs={options.langs}: {reason}.")
