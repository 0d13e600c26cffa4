"""Each finds the answer in a text, in one spelling, or gives "".

Deployment scripts copy these functions, so they use only `re`, `Decimal` and each other.
"""

import re
from decimal import Decimal


def last_number(text: str) -> str:
    text = re.sub(r"\{,\}|,\\!|\\,", ",", text.replace("\u2212", "-"))  # TeX's thousands
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2", text)
    numbers = re.findall(
        r"""((?<![\dA-Za-z)%-])-\\?[$€£]?)?          # a sign, but not in 10-5 or covid-19
            (\d{1,3}(?:,\d{3}(?!\d))+(?:\.\d+)? | \d+(?:\.\d+)? | (?<![\w.)])\.\d+)
            (e[-+]?\d\d?\b)? (/\d+(?![.,]?\d))?""",
        text,
        re.VERBOSE,
    )
    if not numbers:
        return ""
    sign, digits, exponent, denominator = numbers[-1]
    number = f"{Decimal(digits.replace(',', '') + exponent):f}"
    number = number.rstrip("0").rstrip(".") if "." in number else number
    return ("-" if sign and number != "0" else "") + number + denominator


def chosen_letter(text: str) -> str:
    text = re.sub(r"[*$]|\\text(?:bf)?", "", text).strip()
    is_word = r"[AI] (?!(?:is|or|and|because|since|as)\b)[a-z]|I['\u2019]"  # "A cat", "I think"
    letter = rf"(?!{is_word})([A-J])\b(?!\.\w)"
    for pattern in (  # the surest first
        r"(?i)\A[(\[]?([A-J])[)\].:]? *(?:\n|\Z)",
        rf"(?:(?i:answer(?: is| would be)?[\s:]+(?:option |choice )?)|\\boxed)[(\[{{]*{letter}",
        r"\A[(\[]?([A-J])[)\].:,]\s",
    ):
        if found := re.findall(pattern, text):
            return found[-1].upper()
    named = set(re.findall(rf"(?<![\w.°'-]){letter}", text))
    return named.pop() if len(named) == 1 else ""


def last_boxed(text: str) -> str:
    boxes = list(re.finditer(r"\\(?:boxed|fbox)(?:\s*\{| ([^$\s]+))", text))
    if not boxes:
        return ""
    answer, rest, depth = boxes[-1][1] or "", text[boxes[-1].end() :], 1
    for brace in re.finditer(r"\\.|[{}]", "" if answer else rest):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            answer = rest[: brace.start()]
            break
    answer = re.sub(r"\\(?:text|textbf|mathrm|mbox)\{([^{}]*)\}", r"\1", answer)
    answer = re.sub(r"(\\\\)|\\(?:left|right)\b|\\[!,;: ]|\\?[$%]|\^\{?\\circ\}?|\s", r"\1", answer)
    answer = re.sub(
        r"\\[dt]?frac(?:(\w)|\{(\w+)\})(?:(\w)|\{(\w+)\})", r"\\frac{\1\2}{\3\4}", answer
    )
    answer = re.sub(r"\\sqrt(\w)", r"\\sqrt{\1}", re.sub(r"\\[dt]frac", r"\\frac", answer))
    answer = answer.replace("{,}", ",").removesuffix(".")
    is_number = re.fullmatch(r"-?(\d+|\d{1,3}(,\d{3})+)?(\.\d+)?|-?\\frac\{-?\d+\}\{\d+\}", answer)
    return last_number(answer) if is_number else answer


def last_match(pattern: str, text: str) -> str:
    """Of its groups, the first that matched anything. Without groups, the whole match."""
    matches = re.finditer(pattern, text)
    found = [next(filter(None, match.groups() or [match[0]]), "").strip() for match in matches]
    return next(filter(None, reversed(found)), "")
