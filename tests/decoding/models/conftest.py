import json
import shutil
from functools import cache

import pytest

from tests.decoding.models.tiny import save_tiny_model


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A family's checkpoint folder, which tests share and must not change."""
    return cache(lambda family: save_tiny_model(tmp_path_factory.mktemp(family), family))


@pytest.fixture
def edited(tiny, tmp_path):
    """A copy of a family's folder: `edited("t5", config={...})` adds to `config.json`."""

    def edit(family, **files):
        folder = shutil.copytree(tiny(family), tmp_path / family, dirs_exist_ok=True)
        for name, keys in files.items():
            path = folder / f"{name}.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | keys))
        return folder

    return edit
