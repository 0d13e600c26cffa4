"""The part of a script that votes, reranks or applies MBR."""

import inspect
from typing import Any

from decoding.imports import import_folder
from decoding.settings import CHRF, LOGPROB, PoolSettings
from sweeps.backends.base import TunedCell
from sweeps.backends.scripts.template import module_and_function


class Chooser:
    def __init__(self, search: PoolSettings, cell: TunedCell) -> None:
        from sweeps.metrics import describe  # planning must not wait for numpy

        self.strategy, self.count, self.draws = search.strategy, search.pool_size, search.draws
        self._metric, self._extract = search.choosing_metric, cell.settings.get("extract")
        is_function = self._metric and describe(self._metric).kept_in == "folder"
        name = self._metric if is_function else ""
        self.module, self.function = module_and_function(name)
        folders = cell.provenance.get("postprocess_folders", {})
        self.folder = folders.get(name) or str(import_folder(name))

    def obstacle(self) -> str:
        """Why there can be no script, if so."""
        if self._metric == LOGPROB:
            return "the toolkit scores its candidates otherwise than judge=logprob does."
        if self.module or self._metric in ("", CHRF):
            return ""
        return f"a script can call chrF or a Python function, and {self._metric} is neither."

    @property
    def source(self) -> str:
        from decoding import choice
        from sweeps.metrics.extract import Extractor

        functions: list[Any] = [choice.by_scores, *[choice.by_votes] * (self.strategy == "vote")]
        functions += [choice.by_utility] * (self.strategy == "mbr")
        functions += [choice.chrf_utility] * (self._metric == CHRF)
        extract = [Extractor(self._extract).source] * (self.strategy == "vote")
        return "\n\n".join([*map(inspect.getsource, functions), *extract])
