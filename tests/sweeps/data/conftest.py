import json
from pathlib import Path

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write text, or records as JSON Lines, into the working folder. Gives the name back."""
    monkeypatch.chdir(tmp_path)

    def write(name, content, encoding="utf-8"):
        text = content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        Path(name).write_text(text, encoding)
        return name

    return write
