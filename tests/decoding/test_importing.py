import sys

import pytest

from decoding import InputError
from decoding.imports import import_function


def test_a_file_is_never_mistaken_for_another_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "twin.py").write_text(f"def build(): return {folder!r}")
    assert import_function("a/twin.py:build")() == "a"
    with pytest.raises(InputError, match="name twin is taken"):
        import_function("b/twin.py:build")
    with pytest.raises(InputError, match="there is no file"):
        import_function("c/twin.py:build")
    del sys.modules["twin"]
