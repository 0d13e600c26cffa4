"""Metrics that are programs with an environment of their own. `docs/metrics.md` has the rules."""

import json
import os.path
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec
import yaml

from decoding import InputError
from sweeps.metrics.functions import one_each
from sweeps.records import Corpus
from sweeps.scorers import COMET, Judged
from sweeps.spelling import elided

_ERROR_LINES = 5
_INSTALL_COMET = (
    "COMET needs an environment of its own: python -m venv ~/comet && "
    "~/comet/bin/pip install unbabel-comet 'setuptools<81'. Then add comet=~/comet/bin/comet-score."
)


@dataclass(frozen=True)
class Command:
    """Reads a JSON object for each output, and prints a number for each."""

    name: str
    label: str
    words: tuple[str, ...]
    folder: Path  # where it runs
    direction: int = 1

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

    def score(self, outputs: Sequence[Judged]) -> list[float]:
        printed = self._run([], "".join(f"{json.dumps(each._asdict())}\n" for each in outputs))
        return one_each(self.name, map(self._number, printed.strip().splitlines()), len(outputs))

    def _number(self, line: str) -> float:
        try:
            return float(line)
        except ValueError:
            raise InputError(
                f"The metric {self.name} printed {elided(line, 80)!r}, which is not a number. "
                "All but its scores must go to standard error."
            ) from None

    def _run(self, arguments: Sequence[str], given: str = "") -> str:
        try:
            done = subprocess.run(
                [*self.words, *arguments],
                input=given,
                cwd=self.folder,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise InputError(f"The metric {self.name} cannot start: {error}.") from error
        if done.returncode:
            last = (done.stderr.strip() or done.stdout.strip()).splitlines()[-_ERROR_LINES:]
            failed = f"The metric {self.name} failed with exit status {done.returncode}."
            raise InputError("\n".join([failed, *(f"  {elided(line, 300)}" for line in last)]))
        return done.stdout


class Comet(Command):
    """`comet-score`, times 100. It takes one reference, so several are averaged."""

    @property
    def description(self) -> str:
        return " ".join(["comet-score", *self.words[1:]]) + "|refs:mean|scale:100"

    def score(self, outputs: Sequence[Judged]) -> list[float]:
        rows = [(o.source or "", o.hypothesis, each) for o in outputs for each in o.references]
        with tempfile.TemporaryDirectory() as scratch:
            result = Path(scratch, "scores.json")
            arguments = ["--quiet", "--only_system", "--to_json", str(result)]
            for role, texts in zip("str", zip(*rows, strict=True), strict=True):
                file = Path(scratch, f"{role}.txt")
                lines = (text.replace("\r", " ").replace("\n", " ") for text in texts)
                file.write_text("".join(f"{line}\n" for line in lines), "utf-8", "replace")
                arguments += [f"-{role}", str(file)]
            self._run(arguments)
            try:
                (records,) = json.loads(result.read_bytes()).values()
                found = [float(record["COMET"]) for record in records]
            except (OSError, ValueError, LookupError) as error:
                raise InputError(f"{self.words[0]} did not write what comet-score does.") from error
        scores = iter(one_each(self.name, found, len(rows)))
        return [100 * fmean(next(scores) for _ in output.references) for output in outputs]


class _Description(msgspec.Struct, forbid_unknown_fields=True):
    command: str
    lower_is_better: bool = False


def load_command(name: str, comet: str, corpus: Corpus) -> Command:
    """`comet` is the command line of `comet-score`. Nothing is run yet."""
    if name == COMET:
        if corpus.sources is None or corpus.is_speech:
            raise InputError("COMET needs the sources as text. With --hyp files, add --src.")
        return Comet(name, "COMET", _words(name, comet, Path.cwd(), _INSTALL_COMET), Path.cwd())
    path = Path(name).expanduser().absolute()
    try:
        found = msgspec.convert(yaml.safe_load(path.read_bytes()), _Description)
    except OSError as error:
        raise InputError(f"Cannot read the metric {name}: {error.strerror}.") from error
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise InputError(
            f"The metric {name} must hold a line such as `command: env/bin/python score.py`, and "
            f"may hold `lower_is_better: true`. {' '.join(str(error).split())}"
        ) from error
    words = _words(name, found.command, path.parent, f"Paths in it start from {path.parent}.")
    return Command(name, path.stem, words, path.parent, -1 if found.lower_is_better else 1)


def _words(name: str, line: str, folder: Path, remedy: str) -> tuple[str, ...]:
    """As a shell would split the line, with the program's whole path first."""
    try:
        program, *arguments = map(os.path.expanduser, shlex.split(line) or [""])
    except ValueError as error:
        raise InputError(f"Cannot read the command of the metric {name}: {error}.") from error
    found = shutil.which(folder / program if "/" in program else program)
    if found is None:
        raise InputError(f"The metric {name} finds no program {program!r} to run. {remedy}")
    return str(Path(found).absolute()), *arguments
