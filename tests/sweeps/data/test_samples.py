"""Several samples for each input. The logs are model-written, in the layouts of the real ones."""

import json

import pytest
from backports.zstd import zipfile

from decoding import InputError
from sweeps.data.systems import from_files, read_lists


def lines(path, records):
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return path


def read(path, **keys):
    return from_files([path], [path], seeds=1, **keys)


def test_a_list_of_outputs_is_read_whole(tmp_path):
    samples = [[str(n) for n in range(300)], ["", "b" * 600_000, "c" * 600_000], ["d"]]
    path = lines(tmp_path / "a.jsonl", [{"outputs": own, "ref": "x"} for own in samples])
    assert [cell.samples for cell in read(path).cells] == [samples]
    path = lines(path, [{"mine": own, "ref": "x"} for own in samples])
    with pytest.raises(InputError, match="too long"):
        read(path, columns={"hyp": "mine"})


def test_samples_follow_their_ids(tmp_path):
    references = lines(tmp_path / "r.jsonl", [{"id": n, "ref": n} for n in "ab"])
    outputs = lines(tmp_path / "h.jsonl", [{"id": n, "output": [n, n * 2]} for n in "ba"])
    (cell,) = from_files([references], [outputs], seeds=1).cells
    assert cell.samples == [["a", "aa"], ["b", "bb"]]


def test_lists_in_memory():
    lists = read_lists(None, ["x", "y"], None, {"a": [["1", "2"], "3"]})
    assert from_files(lists["ref"], lists["hyp"], seeds=1).cells[0].samples == [["1", "2"], ["3"]]
    with pytest.raises(InputError, match=r"a\[1\] has no samples"):
        read_lists(None, ["x", "y"], None, {"a": [["1"], []]})


def test_the_harness_log(tmp_path):
    rows = [
        {
            "doc_id": n,
            "doc": {"question": f"Who is {n}?", "answers": [f"{n}", "me"]},
            "target": str([f"{n}", "me"]),
            "resps": [[f"It is {n}", "Not me"]],
            "filtered_resps": [name],
            "filter": name,
        }
        for name in ("first", "maj@2")
        for n in (10, 2)
    ]
    path = lines(tmp_path / "samples.jsonl", rows)
    found = read(path)
    assert found.corpus.references == [["2", "10"], ["me", "me"]]
    assert [c.samples for c in found.cells] == [[["It is 2", "Not me"], ["It is 10", "Not me"]]]
    filters = read(path, columns={"hyp": "filtered_resps"}).cells
    assert [cell.hypotheses for cell in filters] == [["first"] * 2, ["maj@2"] * 2]
    with pytest.raises(InputError, match="log-likelihoods"):
        read(lines(path, [row | {"resps": [[["-0.1", "False"]]] * 2} for row in rows]))


@pytest.mark.parametrize("suffix", [".json", ".eval"])
def test_inspects_log(tmp_path, suffix):
    def sample(name, epoch):
        content = [{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": name * epoch}]
        own = {"id": name, "epoch": epoch, "input": [{"content": "Say it"}], "target": name}
        if name == "c" or (name, epoch) == ("b", 1):
            return own | {"output": {"choices": []}, "error": {"message": "timed out"}}
        return own | {"output": {"choices": [{"message": {"content": content}}]}}

    header = {"version": 2, "status": "success", "eval": {"dataset": {"sample_ids": [*"abc"]}}}
    samples = [sample(name, epoch) for epoch in (2, 1) for name in "cba"]
    path = lines(tmp_path / f"log{suffix}", [header | {"samples": samples}])
    if suffix == ".eval":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_ZSTANDARD) as archive:
            archive.writestr("header.json", json.dumps(header))
            for each in samples:
                archive.writestr("samples/{id}_epoch_{epoch}.json".format(**each), json.dumps(each))
    found = read(path)
    assert (found.corpus.references, found.corpus.left_out) == ([["a", "b"]], 1)
    assert found.cells[0].samples == [["a", "aa"], ["bb"]]
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError):
        read(path)
