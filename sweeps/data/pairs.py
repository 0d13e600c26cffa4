"""The language pair of a table's rows, and the rows of the pair that is wanted."""

from decoding import InputError
from sweeps.data import names as naming
from sweeps.data.columns import SIDE, Layout, Request
from sweeps.data.language_hints import Direction, closest, field_language, pair_in, sides
from sweeps.data.tables import Row, Table


def stated_direction(table: Table) -> Direction:
    """The pair that the rows' fields agree on."""
    pairs = set(_row_pairs(table, lang_side=None))
    return pairs.pop() if len(pairs) == 1 else (None, None)


def choose_pair(table: Table, layout: Layout, request: Request) -> tuple[list[Row], Direction]:
    """The rows to read, and their languages as far as the table states them."""
    wanted = sides(request.langs)
    names = {role: table.names[layout[role][0]] for role in request.roles if role in SIDE}
    by_column = {SIDE[role]: naming.column_language(name, wanted) for role, name in names.items()}
    if by_column and all(by_column.values()):
        return table.rows, (by_column.get(0), by_column.get(1))

    pairs = _row_pairs(table, _lang_side(table, request))
    if any(_is_of_other_side(role, name) for role, name in names.items()):
        pairs = [pair[::-1] for pair in pairs]
    stated = kept = [pair for pair in dict.fromkeys(pairs) if any(pair)]
    for side, language in enumerate(wanted):
        if language:
            spellings = closest(language, filter(None, (pair[side] for pair in kept)))
            kept = [pair for pair in kept if pair[side] in (None, *spellings)]
    # A row that states only one side, such as a source not yet translated, fits any pair of it.
    sources, targets = ({pair[side] for pair in kept} - {None} for side in (0, 1))
    if (stated and not kept) or len(sources) > 1 or len(targets) > 1:
        held = ", ".join(_spelled(pair) for pair in stated[:60])
        if not kept:
            raise InputError(f"It holds {held}, and not langs={request.langs}.")
        raise InputError(f"It holds several languages: {held}. Choose one pair with langs.")
    fitting = {*kept, (None, None)} if len(kept) == len(stated) else set(kept)
    rows = [row for row, pair in zip(table.rows, pairs, strict=True) if pair in fitting]
    source, target = next(iter(sources), None), next(iter(targets), None)
    return rows, (by_column.get(0) or source, by_column.get(1) or target)


def _spelled(pair: Direction) -> str:
    return "-".join(side.replace("-", "_") for side in pair if side)


def _is_of_other_side(role: str, name: str) -> bool:
    """Whether `columns` turns the table round, as columns.src=target does."""
    return naming.is_outright(name) and SIDE.get(naming.role_of(name) or "") == 1 - SIDE[role]


def _lang_side(table: Table, request: Request) -> int | None:
    """Whose language a field called just `lang` gives. Beside two texts, only `langs` can tell."""
    if len(request.roles) == 1:
        is_both = all(naming.named(role, table.names) for role in ("src", "ref"))
        if not is_both:
            return SIDE.get(request.roles[0])
    if not request.langs:
        return None
    values = {row.cell(i) or "" for i in naming.named("lang", table.names) for row in table.rows}
    source, target = (closest(side or "?", values) for side in sides(request.langs))
    return 0 if source and not target else 1


def _row_pairs(table: Table, lang_side: int | None) -> list[Direction]:
    fields = [naming.named(role, table.names) for role in ("pair", "src_lang", "ref_lang", "lang")]
    if not any(fields):
        return [(None, None)] * len(table.rows)
    values = [tuple(row.cell(i[0]) if i else None for i in fields) for row in table.rows]
    pairs = {value: _pair(*value, lang_side=lang_side) for value in set(values)}
    return [pairs[value] for value in values]


def _pair(*values: str | None, lang_side: int | None) -> Direction:
    pair, source, target, lang = (value or "" for value in values)
    stated: list[str | None] = [source, target]
    whole = sides(pair) if pair.count("-") == 1 else pair_in(pair or lang)
    if all(whole):
        stated = list(whole)
    elif lang_side is not None:
        stated[lang_side] = stated[lang_side] or lang
    return field_language(stated[0]), field_language(stated[1])
