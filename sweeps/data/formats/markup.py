"""WMT's XML and SGML, and TMX."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from decoding import InputError
from sweeps.data.language_hints import field_language
from sweeps.data.tables import Record, Table, from_records

_ROOT = re.compile(r"(?:\s|<\?[^>]*>|<!--.*?-->|<![^>\[]*(?:\[[^\]]*\]\s*)?>)*+<([\w:]+)", re.S)
_SETS = {"srcset": "src", "refset": "ref", "tstset": "hyp"}
_SGML_ROOTS = (*_SETS, "mteval", "doc", "seg")
_SGML_TAG = re.compile(r"<(/?(?:srcset|refset|tstset|doc|seg))(\s[^<>]*)?>", re.I)
_ATTRIBUTE = re.compile(r"""\b(\w++)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_ESCAPE = re.compile(r"&(amp|lt|gt|quot|apos|#\d{1,7}|#x[\da-fA-F]{1,6});")
_XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
_TMX_CODES = ("{*}bpt", "{*}ept", "{*}it", "{*}ph", "{*}ut")  # the original file's formatting


def looks_like_markup(top: list[str], last: str) -> bool:
    """By a file's first lines and its last. A sentence may begin with a tag."""
    start = "\n".join(top).lstrip().lower()
    if start.startswith(("<?xml", "<!doctype")):
        return True
    root = _root(start)
    if root in (*_SGML_ROOTS, "dataset", "tmx") and re.search(r"<(seg|tu)[\s>]", start):
        return True
    return bool(root) and last.strip().lower() == f"</{root}>"


def read_markup(lines: list[str]) -> Table:
    text = "\n".join(lines).lstrip()
    root = _root(text)
    if root in _SGML_ROOTS:
        return _read_sgml(text)
    if root == "dataset":
        return replace(from_records(enumerate(_wmt_records(_parsed(text)), 1)), has_gaps=True)
    if root == "tmx":
        return _read_tmx(_parsed(text))
    raise InputError(
        "It is markup, but not WMT's XML or SGML, nor TMX. Save its sentences as text or a table."
    )


def _root(text: str) -> str | None:
    match = _ROOT.match(text)
    return match[1].lower() if match else None


def _parsed(text: str) -> Any:
    from lxml import etree

    parser = etree.XMLParser(
        encoding="utf-8", resolve_entities=False, load_dtd=False, no_network=True
    )
    refusal = InputError("It uses entities of its own, which are not read. Write their text out.")
    if "<!ENTITY" in text:
        raise refusal
    try:
        root = etree.fromstring(text.encode(), parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"It is not valid XML: {error.msg}.") from None
    if next(root.iter(etree.Entity), None) is not None:
        raise refusal
    return root


def _unwrapped(text: str) -> str:
    """Without the line breaks and indents that only lay out the file."""
    return " ".join(filter(None, (line.strip(" \t\r") for line in text.split("\n"))))


def _wmt_records(root: Any) -> Iterator[Record]:
    """One for each sentence and target language."""
    for doc in root.iter("{*}doc"):
        source = doc.find("{*}src")
        if source is None:
            raise InputError(f"The document {doc.get('id')!r} has no <src>.")
        targets: dict[str | None, dict[str, dict[str, str]]] = {}
        for side in doc.iterchildren("{*}ref", "{*}hyp"):
            kind = side.tag.rpartition("}")[2]
            columns = targets.setdefault(side.get("lang") or side.get("language"), {})
            author = side.get("translator") or side.get("system") or len(columns) + 1
            columns[f"{kind}:{author}"] = _segments(side)
        for language, columns in (targets or {None: {}}).items():
            for number, text in _segments(source).items():
                yield (
                    {
                        "doc_id": doc.get("id"),
                        "id": number,
                        "srclang": source.get("lang"),
                        "trglang": language,
                        "is_bad": str("testsuite" in doc.attrib),  # WMT does not score these
                        "src": text,
                    }
                    | {name: texts.get(number) for name, texts in columns.items()}
                    | _groups(doc.attrib)
                )


def _groups(attributes: Any) -> dict[str, str | None]:
    """What a document says of itself, for `breakdown`."""
    return {key: attributes[key] for key in ("domain", "genre", "origlang") if key in attributes}


def _segments(side: Any) -> dict[str, str]:
    segments = list(side.iter("{*}seg"))
    texts = {seg.get("id"): _unwrapped("".join(seg.itertext())) for seg in segments}
    if len(texts) < len(segments):
        raise InputError(f"The segments after line {side.sourceline:,} need an id each.")
    return texts


def _read_tmx(root: Any) -> Table:
    from lxml import etree

    etree.strip_elements(root, *_TMX_CODES, with_tail=False)

    def record(unit: Any) -> Record:
        texts: dict[str, str | None] = {"id": unit.get("tuid")}
        for variant in unit.iterchildren("{*}tuv"):
            language = variant.get(_XML_LANG) or variant.get("lang") or ""
            text = "".join(part for seg in variant.iter("{*}seg") for part in seg.itertext())
            texts.setdefault(f"tuv.{language.lower()}", _unwrapped(text))
        return texts

    table = from_records(enumerate(map(record, root.iter("{*}tu")), 1))
    stated = {field_language(tag.get("srclang")) for tag in root.iter("{*}header", "{*}tu")}
    stated.discard(None)
    source = stated.pop() if len(stated) == 1 else None
    return replace(table, direction=(source, None), has_gaps=True)


def _read_sgml(text: str) -> Table:
    """No parser reads these: `&` and `<` stand bare in their sentences."""
    records: dict[tuple[str | None, str], dict[str, str | None]] = {}
    roles = set()
    direction: dict[str, str | None] = {"srclang": None, "trglang": None}
    role, author, doc, count = "src", "", {}, 0
    tags = _SGML_TAG.finditer(text)
    for tag in tags:
        name = tag[1].lower()
        about = {key.lower(): "".join(value) for key, *value in _ATTRIBUTE.findall(tag[2] or "")}
        if name in _SETS:
            role, author = _SETS[name], about.get("refid") or about.get("sysid") or ""
            for key, known in direction.items():
                direction[key] = field_language(about.get(key)) or known
                if known not in (None, direction[key]):
                    raise InputError("It holds several language pairs. Give each a file.")
        elif name == "doc":
            doc, count = about, 0
        elif name == "seg":
            end = tag if tag[0].endswith("/>") else next(tags, None)
            count += 1
            docid, number = doc.get("docid"), about.get("id", str(count))
            record = records.setdefault((docid, number), {"id": number} | _groups(doc))
            if docid is not None:
                record["doc_id"] = docid
            column = role if role == "src" else f"{role}:{author or doc.get('sysid', '')}"
            if end is None or (end is not tag and end[1].lower() != "/seg") or column in record:
                line = text.count("\n", 0, tag.start()) + 1
                raise InputError(f"The <seg> on line {line:,} is not closed, or repeats an id.")
            sentence = _unwrapped(text[tag.end() : end.start()])
            record[column] = _ESCAPE.sub(lambda escape: html.unescape(escape[0]), sentence)
            roles.add(role)

    if len(roles) > 1:
        return from_records(enumerate((record | direction for record in records.values()), 1))
    # A file of one side may serve as either: test sets are often turned round.
    own = {"lang": direction["srclang" if role == "src" else "trglang"]}
    table = from_records(enumerate((record | own for record in records.values()), 1))
    names = [re.sub("^(src|ref|hyp)", "text", name).rstrip(":") for name in table.names]
    return replace(table, names=names, direction=(direction["srclang"], direction["trglang"]))
