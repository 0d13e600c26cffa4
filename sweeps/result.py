"""What `sweep` and `analyze` return."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sweeps.display import printable
from sweeps.records.summary import Summary
from sweeps.report.flat import flat_records
from sweeps.report.overrides import overrides
from sweeps.report.terminal import answer_lines
from sweeps.report.view import View

if TYPE_CHECKING:
    from pandas import DataFrame


class Result(Mapping[str, "DataFrame"]):
    """A sweep's findings. `result["comparisons"]` is any of its tables, as a data frame."""

    __eq__ = object.__eq__  # a mapping's would compare data frames, which raises

    def __init__(self, summaries: Mapping[str, Summary], folder: Path | None = None) -> None:
        """`summaries` are by test set. There are none after a dry run."""
        self.summaries, self.folder = dict(summaries), folder
        self._views = {name: View(summary) for name, summary in summaries.items()}

    @property
    def use(self) -> dict[str, Any] | None:
        """The recommended settings, as keywords of `sweep`. None unless all test sets agree."""
        found = [
            overrides(view.summary, view.use)
            if view.use and "file" not in view.use.settings  # another toolkit's are not known
            else None
            for view in self._views.values()
        ]
        return found[0] if found and all(each == found[0] for each in found) else None

    @property
    def answer(self) -> str:
        """The lines that the command ends with."""
        answers = (
            [f"== {name} =="] * (len(self._views) > 1) + answer_lines(view)
            for name, view in self._views.items()
        )
        return "\n\n".join("\n".join(map(printable, lines)) for lines in answers)

    @property
    def table(self) -> "DataFrame":
        """A row for each cell, and a column for each swept key and each metric."""
        return self["cells"]

    @property
    def test_sets(self) -> dict[str, "Result"]:
        """Each test set's own result."""
        return {name: Result({name: each}, self.folder) for name, each in self.summaries.items()}

    def __getitem__(self, name: str) -> "DataFrame":
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return self.answer

    def _repr_html_(self) -> str:
        from sweeps.report.page.notebook import notebook_html

        has_titles = len(self._views) > 1
        return "".join(notebook_html(view, name * has_titles) for name, view in self._views.items())

    @cached_property
    def _tables(self) -> dict[str, "DataFrame"]:
        from pandas import DataFrame

        rows: dict[str, list[dict[str, Any]]] = {"cells": []}
        for test_set, view in self._views.items():
            for name, records in flat_records(view).items():
                rows.setdefault(name, []).extend({"test_set": test_set} | row for row in records)
        return {name: DataFrame(records) for name, records in rows.items()}


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, passed on so that a loop of sweeps stops too. `result` is of what was finished."""

    def __init__(self, result: Result) -> None:
        super().__init__(f"What was finished is analysed in {result.folder}.")
        self.result = result
