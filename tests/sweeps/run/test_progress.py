import re
from types import SimpleNamespace

from sweeps.run import progress


def test_time_left_is_sane_although_batches_end_in_bursts(monkeypatch, capsys):
    sources = {str(number): SimpleNamespace(length=9) for number in range(1_000)}
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(progress, "time", clock)
    now, errors = 0.0, []
    with progress.DecodingProgress([SimpleNamespace(sources=sources, searches=["one"])]) as bar:
        for number, key in enumerate(sources):
            batch, place = divmod(number, 100)  # each takes a minute, and ends in its last third
            now = 60 * batch + 40 + 0.2 * (place + 1)
            bar.advance(key)
            if left := re.search(r"(\d+):(\d+):(\d+) left", capsys.readouterr().err):
                hours, minutes, seconds = map(int, left.groups())
                errors.append(now + 3_600 * hours + 60 * minutes + seconds - 600)
    assert len(errors) >= 9  # at least one line of the log for each later batch
    assert max(map(abs, errors)) < 200
