"""`deploy/` for a server: the request that was tuned, and a script that sends it."""

import json
from typing import Any

from decoding.prompts import split_template
from decoding.settings import PoolSettings
from sweeps.backends.base import Deployment, TunedCell, choice_caveat
from sweeps.backends.scripts.chooser import Chooser
from sweeps.backends.scripts.template import ToolkitScript

FILES = ("run.py", "request.json")


class RequestScript(ToolkitScript):
    def __init__(self, fields: dict[str, Any], search: PoolSettings, cell: TunedCell) -> None:
        super().__init__(cell)
        self._cell, self._candidates = cell, search.pool_size if search.chooses else 1
        chooser = Chooser(search, cell) if search.chooses else None
        self.chooser = None if chooser and chooser.obstacle() else chooser
        # A local model's template has its chat template in it already.
        template = self.model.get("messages") or self.model["template"]
        is_chat = not isinstance(template, str)
        texts = [message["content"] for message in template] if is_chat else [template]
        self._parts = [split_template(text, self.model.get("columns", ())) for text in texts]
        prompt = {"messages" if is_chat else "prompt": template}
        self._request = {"model": cell.settings["model"], **prompt, **fields}

    @property
    def packages(self) -> list[str]:
        return []  # the stopwatch must contact no server

    def files(self, cell: str, caveat: str) -> dict[str, str]:
        script = self.render(
            "request",
            cell,
            caveat,
            server=self._cell.settings.get("server"),
            request=self._request,
            parts=self._parts,
            candidates=self._candidates,
            chooser=self.chooser,
            columns=None,
            reads_records=self._cell.reads_records or bool(self.model.get("columns")),
        )
        request = json.dumps(self._request, indent=2, ensure_ascii=False)
        return dict(zip(FILES, [script, f"{request}\n"], strict=True))


def deploy_request(
    fields: dict[str, Any], search: PoolSettings, cell: TunedCell, caveat: str = ""
) -> Deployment:
    """`fields` are from `server_fields`. Without `server=`, the script reads OPENAI_BASE_URL."""
    script = RequestScript(fields, search, cell)
    left = "" if script.chooser else choice_caveat(search)
    return Deployment(script, f"{caveat} {left}".strip())
