"""The one exception that means "the user can fix this"."""


class InputError(ValueError):
    """Bad input. Its message is short, names the cause and is shown without a traceback."""


class DecoderFailed(InputError):
    """Part-way, and through no fault in the outputs that it had finished."""


class SourceTooLong(InputError):
    """`index` counts from 0 in the sentences given, so that a caller can name its own line."""

    def __init__(self, index: int, tokens: int, limit: int) -> None:
        super().__init__(index, tokens, limit)
        self.index = index
        self.reason = (
            f"has {tokens:,} tokens and the model takes {limit:,}. "
            "Shorten it, or cut such sources with truncate=true."
        )

    def __str__(self) -> str:
        return f"Sentence {self.index + 1} {self.reason}"
