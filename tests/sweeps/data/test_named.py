import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest
from sacrebleu.dataset import DATASETS

from decoding import InputError
from sweeps.data import load_corpus

WMT_XML = """<dataset><collection><doc id="news" origlang="en">
<src lang="en"><p><seg id="1">One &amp; two.</seg><seg id="2">Three.</seg></p></src>
<ref lang="de" translator="A"><p><seg id="1">Eins und zwei.</seg><seg id="2">Drei.</seg></p></ref>
<ref lang="de" translator="B"><p><seg id="1">Eins, zwei.</seg><seg id="2">3.</seg></p></ref>
</doc><doc id="chat" origlang="en"><src lang="en"><seg id="1">Hi.</seg></src>
<ref lang="de" translator="A"><seg id="1">Hallo.</seg></ref></doc></collection></dataset>"""


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    def refuse(*_):
        raise OSError("no route")

    monkeypatch.setattr(urllib.request, "urlopen", refuse)


def test_the_sample():
    sample = load_corpus()
    assert (sample.name, sample.langs, sample.docs) == ("sample", "en-de", None)
    assert len(set(sample.sources)) == len(set(sample.references[0])) == 200
    assert {len(source.split()) for source in sample.sources} == set(range(5, 36))
    assert load_corpus(langs="de-en").references == [sample.sources]
    with pytest.raises(InputError, match="cannot serve langs=en-fr"):
        load_corpus(langs="en-fr")


@pytest.mark.slow
def test_a_sacrebleu_set_from_a_prepared_folder(tmp_path):
    raw = tmp_path / "wmt22/raw"
    xml = raw / DATASETS["wmt22"].langpairs["en-de"][0]
    xml.parent.mkdir(parents=True)
    xml.write_text(WMT_XML)
    (raw / "wmt22.v1.1.tar.gz").write_text("stands for the download")
    # sacreBLEU reads its variable on import.
    script = (
        "import urllib.request; del urllib.request.urlopen\n"
        "from sweeps.data import load_corpus\n"
        "print(*list(vars(load_corpus('wmt22', langs='en-de')).values())[:5])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"SACREBLEU": str(tmp_path)},
        text=True,
    )
    assert printed == (
        "wmt22 ['One & two.', 'Three.', 'Hi.'] [['Eins und zwei.', 'Drei.', 'Hallo.']] "
        "['news', 'news', 'chat'] en-de\n"
    )


def test_a_failed_download_names_the_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(DATASETS["wmt22"], "_rawdir", str(tmp_path))
    with pytest.raises(InputError, match=r"Cannot get wmt22: no route.*copy that folder"):
        load_corpus("wmt22", langs="eng-German")


@pytest.mark.parametrize(
    ("data", "langs", "cause"),
    [
        ("wmt222", None, "Did you mean wmt22"),
        ("wmt22", "en-xx", "has no en-xx.*en-zh"),
        ("wmt22", None, "several language pairs.*en-de"),
    ],
)
def test_an_unknown_set_or_pair(data, langs, cause):
    with pytest.raises(InputError, match=cause):
        load_corpus(data, langs=langs)
