"""Every kind of manifest gives the same test set. No audio is read here."""

import json
from pathlib import Path

import pytest

from decoding import InputError
from decoding.clips import Clip
from sweeps.data import load_corpus
from sweeps.records.task import SPEECH_TRANSLATION, TRANSCRIPTION

NAMES = ["19-198-0", "19-198-1", "26-495-0"]
TEXTS = ["GOOD MORNING", 'HE SAID "NO', "WELL, THEN"]
SPEAKERS = ["19", "19", "26"]
ROWS = list(zip(NAMES, TEXTS, SPEAKERS, strict=True))


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(path, lines=()):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def nemo():
    records = (
        {"audio_filepath": f"wav/{n}.wav", "duration": 2.5, "text": t, "speaker": int(s)}
        for n, t, s in ROWS
    )
    return save("set/test.json", map(json.dumps, records)), "set/wav/{}.wav"


def common_voice():
    header = "client_id\tpath\tsentence_id\tsentence\tup_votes\tage\tlocale\tsegment"
    rows = (f"{s}\t{n}.mp3\t7f{n}\t{t}\t2\t\ten\t" for n, t, s in ROWS)
    return save("set/test.tsv", [header, *rows]), "set/clips/{}.mp3"


def hugging_face():
    rows = ('{}.ogg,"{}",{}'.format(n, t.replace('"', '""'), s) for n, t, s in ROWS)
    save("set/metadata.csv", ["file_name,transcription,speaker_id", *rows])
    return "set", "set/{}.ogg"


def kaldi():
    save("set/wav.scp", (f"{n} corpus/{n}.flac" for n in reversed(NAMES)))
    save("set/text", (f"{n}\t{t}" for n, t, _ in ROWS))
    save("set/utt2spk", (f"{n} {s}" for n, _, s in ROWS))
    return "set/wav.scp", "corpus/{}.flac"  # from the working folder


def librispeech():
    save("set/19/198/19-198.trans.txt", (f"{n} {t}" for n, t, _ in ROWS[:2]))
    save("set/26/495/26-495.trans.txt", (f"{n} {t}" for n, t, _ in ROWS[2:]))
    return "set", "set/{1}/{2}/{0}.flac"


@pytest.mark.parametrize("kind", [nemo, common_voice, hugging_face, kaldi, librispeech])
def test_each_kind_of_manifest(kind):
    data, pattern = kind()
    files = [save(pattern.format(name, *name.split("-"))) for name in NAMES]
    corpus = load_corpus(data)
    assert corpus.clips == [Clip(str(Path(file).absolute())) for file in files]
    assert (corpus.references, corpus.docs, corpus.unit_kind) == ([TEXTS], SPEAKERS, "speakers")
    assert corpus.task == TRANSCRIPTION
    assert corpus.langs == ("en" if kind is common_voice else None)


def test_parts_of_one_recording_are_different_sentences():
    rows = [{"offset": 0, "duration": 1.5}, {"offset": 2, "duration": 1}, {"offset": 4}]
    save("parts.jsonl", (json.dumps({"audio_filepath": "/a.wav", "text": "x"} | r) for r in rows))
    save("set/wav.scp", ["talk /a.wav"])
    save("set/text", ["u1 x", "u2 x", "u3 x"])
    save("set/segments", ["u1 talk 0 1.5", "u2 talk 2.0 3.0", "u3 talk 4 -1"])
    for corpus in map(load_corpus, ("parts.jsonl", "set")):
        assert corpus.clips == [("/a.wav", 0, 1.5), ("/a.wav", 2, 3), ("/a.wav", 4, None)]
        assert len(set(corpus.sources)) == 3 and corpus.docs is None


def test_a_first_part_needs_no_offset():
    rows = [("/a.wav", {}), ("/a.wav", {"offset": 2}), ("/b.wav", {}), ("/b.wav", {})]
    usual = {"text": "x", "duration": 2}
    save("parts.jsonl", (json.dumps({"audio_filepath": f} | usual | more) for f, more in rows))
    whole = Clip("/b.wav")  # whose duration may be rounded
    assert load_corpus("parts.jsonl").clips == [("/a.wav", 0, 2), ("/a.wav", 2, 4), whole, whole]


def test_plain_lists_and_tables_without_a_header():
    plain = load_corpus(src=save("files.txt", ["1.wav", "2.WAV"]), ref=save("ref.txt", "ab"))
    table = load_corpus(save("test.tsv", ["1.wav\ta", "2.WAV\tb"]))
    assert plain.clips == table.clips == [Clip(str(Path(n).absolute())) for n in ("1.wav", "2.WAV")]
    assert plain.references == table.references == [["a", "b"]]


def test_a_table_with_two_texts_is_speech_only_if_asked():
    file = save("covost.tsv", ["path\tsentence\ttranslation", "1.mp3\tGuten Tag\tGood day"])
    assert load_corpus(file, langs="de-en").sources == ["Guten Tag"]
    assert load_corpus(src=file, ref=save("ref.txt", "a")).sources == ["Guten Tag"]
    heard = load_corpus(file, langs="de")
    assert (heard.sources, heard.references) == (["1.mp3"], [["Guten Tag"]])
    translated = load_corpus(file, langs="de-en", columns={"src": "path"})
    assert (translated.references, translated.task) == ([["Good day"]], SPEECH_TRANSLATION)


def test_a_missing_file_is_not_replaced_by_its_namesake_elsewhere():
    for file in ("set/1.wav", "set/2.wav", "3.wav"):
        save(file)
    corpus = load_corpus(save("set/m.csv", ["path,text", "1.wav,a", "2.wav,b", "3.wav,c"]))
    assert corpus.clips[2].path == str(Path("set/3.wav").absolute())


@pytest.mark.parametrize(
    ("file", "lines", "message"),
    [
        ("wav.scp", [f"{n} touch ran |" for n in NAMES], "wav.scp, line 1, is a command"),
        ("wav.scp", [f"{NAMES[0]} a.wav"], "wav.scp has no line for '19-198-1'"),
        ("text", [f"{NAMES[0]} A"], "text has no line for '26-495-0'"),
        ("text", ["a A", "a B"], "line 2, repeats the id 'a'"),
        ("segments", [f"{n} {n} 3 2" for n in NAMES], "segments, line 1, must hold"),
    ],
)
def test_faults_in_kaldis_files(file, lines, message):
    kaldi()
    save(f"set/{file}", lines)
    with pytest.raises(InputError, match=message):
        load_corpus("set")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("lines", "langs", "message"),
    [
        (["path,text", "1.wav,a", ",b"], None, "Line 3 names no audio file"),
        (["file_name,speaker_id", "1.wav,a", "2.wav,b"], None, "no column is called text"),
        (["path,text,start,end", "1.wav,a,0,2", "1.wav,b,2,5"], None, "offset and duration"),
        (["path,text,from,to", "1.wav,a,0,2", "1.wav,b,2,5"], None, "Lines 2 and 3 give different"),
        (["path,text,side", "1.wav,a,0", "1.wav,b,1"], None, "different texts for .*1.wav"),
        (["path,text,channel", "1.wav,a,0", "2.wav,b,1"], None, "'channel' is not read"),
        (["path,text,start,end", "1.wav,a,1,2", "2.wav,b,2,5"], None, "'start' is not read"),
        (['{"audio_filepath": ["1.wav", "2.wav"], "text": "a"}'], None, "several recordings"),
        (['{"noisy": "1.wav", "clean": "2.wav", "text": "a"}'], "en", "columns.src=1"),
        (["path,text,locale", "1.wav,a,de", "2.wav,b,fr"], None, "several languages: 'de', 'fr'"),
        (["path,text,locale", "1.wav,a,de", "2.wav,b,fr"], "en", "several languages"),
        (["path,text,locale", "1.wav,a,de", "2.wav,b,fr", "3.wav,c,"], "de", "Line 4 has none"),
        (["path,text,offset,end", "1.wav,a,0,2", "1.wav,b,2,5"], None, "'end' is not read"),
        (["path,text,offset", "1.wav,a,-1"], None, "the offset '-1'"),
        (["path,text,locale", "1.wav,a,de"], "en", "spoken language as German"),
        (['{"audio_filepath": "1.wav", "duration": 2}'], None, "columns.ref=N"),
        (['{"audio": {"bytes": "UklG", "path": "1.wav"}, "text": "a"}'], None, "stored inside"),
        (["src,ref", "Good day,Guten Tag"], "en", "a source and a target language"),
    ],
)
def test_faults_in_a_table(lines, langs, message):
    with pytest.raises(InputError, match=message):
        load_corpus(save("test.txt", lines), langs=langs)


def test_langs_chooses_among_a_manifests_languages():
    save("test.csv", ["path,text,locale", "1.wav,a,de", "2.wav,b,fr", "3.wav,c,de-AT"])
    assert load_corpus("test.csv", langs="de").references == [["a", "c"]]
    save("test.csv", ["path,text,locale", "1.wav,a,de", "3.wav,c,de-AT"])
    assert load_corpus("test.csv").langs == "de"


def test_a_list_of_recordings_is_read_only_if_it_is_one_or_one_is_chosen():
    rows = [{"audio_filepath": [f"{n}.wav"], "text": "a"} for n in range(300)]
    assert load_corpus(save("test.jsonl", map(json.dumps, rows))).sources[-1] == "299.wav"
    rows[-1]["audio_filepath"].append("more.wav")
    with pytest.raises(InputError, match="several recordings"):
        load_corpus(save("test.jsonl", map(json.dumps, rows)))
    assert load_corpus("test.jsonl", columns={"src": 1}).sources[-1] == "299.wav"


def test_recordings_marked_as_unscored_are_left_out():
    save("test.csv", ["path,text", "1.wav,a", "2.wav,ignore_time_segment_in_scoring", "3.wav,c"])
    corpus = load_corpus("test.csv")
    assert [Path(clip.path).name for clip in corpus.clips] == ["1.wav", "3.wav"]
    assert (corpus.references, corpus.left_out) == ([["a", "c"]], 1)


def test_a_folder_of_several_sets_is_refused():
    librispeech()
    with pytest.raises(InputError, match="as in data=set"):
        load_corpus(".")
