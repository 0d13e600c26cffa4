"""Metrics that are programs with an environment of their own. `docs/metrics.md` has the rules."""

import json
import math
import os.path
import shlex
import shutil
import tempfile
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec
import yaml

from decoding import InputError
from sweeps.display import elided
from sweeps.metrics.functions import one_each
from sweeps.metrics.process import printed_lines
from sweeps.records.corpus import Corpus
from sweeps.records.scorers import COMET, Judged

_INSTALL_COMET = (
    "COMET needs an environment of its own: python -m venv ~/comet && "
    "~/comet/bin/pip install unbabel-comet 'setuptools<81'. Then add comet=~/comet/bin/comet-score."
)


class Misprinted(InputError):
    """Its numbers cannot be matched to the outputs, so none of them counts."""


@dataclass(frozen=True)
class Command:
    """Reads a JSON object for each output, and prints a number for each."""

    name: str
    label: str
    words: tuple[str, ...]
    folder: Path  # where it runs
    direction: int = 1
    version: str | None = None  # None: nothing says that it is the same from one run to the next
    needs_references: bool = True

    @property
    def description(self) -> str:
        """Without the arguments, which may hold a secret."""
        return f"command:{self.label}"

    @property
    def files(self) -> list[Path]:
        """The program, and the scripts and weights that its arguments name."""
        paths = (self.folder / word.rpartition("=")[2] for word in self.words[1:])
        named = (self.folder / word for word in self.words)
        return [path for path in dict.fromkeys([*named, *paths]) if os.path.isfile(path)]  # noqa: PTH113

    def score(self, outputs: Sequence[Judged]) -> Generator[float, None, None]:
        """Each score as it is printed."""
        given, count = "".join(f"{json.dumps(each._asdict())}\n" for each in outputs), 0
        with closing(printed_lines(self.name, self.words, self.folder, given)) as lines:
            for count, line in enumerate(filter(str.strip, lines), 1):
                if count <= len(outputs):
                    yield self._number(line.strip())
        if count != len(outputs):
            raise self._misprinted(f"gave {count:,} for {len(outputs):,}.")

    def _number(self, line: str) -> float:
        try:
            value = float(line)
        except ValueError:
            raise self._misprinted(
                f"printed {elided(line, 80)!r}, which is not a number. "
                "All but its scores must go to standard error."
            ) from None
        if not math.isfinite(value):
            raise self._misprinted("gave nan or inf.")
        return value

    def _misprinted(self, found: str) -> Misprinted:
        return Misprinted(
            f"The metric {self.name} must give one finite number for each output, and {found}"
        )


class Comet(Command):
    """`comet-score`, times 100. It takes one reference, so several are averaged."""

    @property
    def description(self) -> str:
        return " ".join(["comet-score", *self.words[1:]]) + "|refs:mean|scale:100"

    def score(self, outputs: Sequence[Judged]) -> Generator[float, None, None]:
        rows = [
            (o.source or "", o.hypothesis, each) for o in outputs for each in o.references or [""]
        ]
        roles = "str" if self.needs_references else "st"
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, "scores.json")
            arguments = ["--quiet", "--only_system", "--to_json", str(result)]
            for role, texts in zip(roles, zip(*rows, strict=True), strict=False):
                file = Path(scratch, f"{role}.txt")
                lines = (text.replace("\r", " ").replace("\n", " ") for text in texts)
                file.write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace")
                arguments += [f"-{role}", str(file)]
            list(printed_lines(self.name, [*self.words, *arguments], self.folder))
            try:
                (records,) = json.loads(result.read_bytes()).values()
                found = [float(record["COMET"]) for record in records]
            except (OSError, ValueError, LookupError) as error:
                raise InputError(f"{self.words[0]} did not write what comet-score does.") from error
        scores = iter(one_each(self.name, found, len(rows)))
        for output in outputs:
            yield 100 * fmean(next(scores) for _ in output.references or [""])


class _Description(msgspec.Struct, forbid_unknown_fields=True):
    command: str
    lower_is_better: bool = False
    version: str | None = None
    needs_references: bool = True


def load_command(name: str, comet: str, corpus: Corpus) -> Command:
    """`comet` is the command line of `comet-score`. Nothing is run yet."""
    if name == COMET:
        _check_sources(corpus)
        words = _words(name, comet, Path.cwd(), _INSTALL_COMET)
        # Its arguments name its model. A script that wraps it may run anything.
        version = COMET if _is_comet(words) else None
        return Comet(name, "COMET", words, Path.cwd(), version=version)
    path = Path(name).expanduser().absolute()
    try:
        values = yaml.safe_load(content := path.read_bytes())
        if isinstance(values, dict) and values.get("version") is not None:  # 1.10 is not 1.1
            values["version"] = yaml.load(content, yaml.BaseLoader)["version"]
        found = msgspec.convert(values, _Description)
    except OSError as error:
        raise InputError(f"Cannot read the metric {name}: {error.strerror}.") from error
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(
            f"The metric {name} must hold a line such as `command: env/bin/python score.py`, and "
            "may hold `version: 1`, `lower_is_better: true` and `needs_references: false`. "
            + " ".join(str(error).split())
        ) from error
    words = _words(name, found.command, path.parent, f"Paths in it start from {path.parent}.")
    direction = -1 if found.lower_is_better else 1
    kind, version = Command, found.version
    if _is_comet(words):  # a second model of COMET's, such as one for quality estimation
        _check_sources(corpus)
        kind, version = Comet, version or COMET
    return kind(name, path.stem, words, path.parent, direction, version, found.needs_references)


def _is_comet(words: Sequence[str]) -> bool:
    return Path(words[0]).stem == "comet-score"


def _check_sources(corpus: Corpus) -> None:
    if corpus.sources is None or corpus.task.has_audio:
        raise InputError("COMET needs the sources as text. With --hyp files, add --src.")


def _words(name: str, line: str, folder: Path, remedy: str) -> tuple[str, ...]:
    """As a shell would split the line, with the program's whole path first."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    lexer.escape = lexer.escape.replace(os.sep, "")  # on Windows a backslash belongs to a path
    try:
        program, *arguments = map(os.path.expanduser, list(lexer) or [""])
    except ValueError as error:
        raise InputError(f"Cannot read the command of the metric {name}: {error}.") from error
    found = shutil.which(folder / program if os.path.dirname(program) else program)  # noqa: PTH120
    if found is None:
        raise InputError(f"The metric {name} finds no program {program!r} to run. {remedy}")
    return str(Path(found).absolute()), *arguments
