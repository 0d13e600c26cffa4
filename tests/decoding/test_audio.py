"""Reading recordings: any format and rate, known by content, and refused by name."""

import shutil

import numpy as np
import pytest
import soundfile

from decoding import InputError
from decoding.audio import audio_sources
from decoding.clips import Clip

FORMATS = ["wav", "flac", "ogg", "mp3"]


def tone(rate, seconds=3.0):
    return 0.4 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


def noise(path, seconds=4.0):
    soundfile.write(
        path, np.random.default_rng(0).uniform(-0.5, 0.5, int(16_000 * seconds)), 16_000
    )
    return path


@pytest.mark.parametrize("rate", [8_000, 16_000, 44_100])
@pytest.mark.parametrize("kind", FORMATS)
def test_any_format_and_rate_gives_the_same_mono_sound(tmp_path, kind, rate):
    path = tmp_path / f"tön.{kind}"
    soundfile.write(path, np.stack([1.5 * tone(rate), 0.5 * tone(rate)], axis=1), rate)
    [source] = audio_sources([path], 30)
    samples = source.samples(16_000)
    assert (source.seconds, samples.dtype) == (3, np.float32)
    assert np.std(samples - tone(16_000)) < 0.03  # a tenth of the tone, for the lossy formats


@pytest.mark.parametrize("kind", FORMATS)
def test_a_long_file_and_a_part_of_it_equal_one_plain_read(tmp_path, kind):
    path = noise(tmp_path / f"a.{kind}", 20)
    whole, part = audio_sources([path, Clip(str(path), 1.5, 18.25)], 30)
    plain, _ = soundfile.read(path, dtype="float32")
    np.testing.assert_allclose(whole.samples(16_000), plain, atol=1e-4)
    np.testing.assert_allclose(part.samples(16_000), plain[24_000:292_000], atol=1e-4)


def test_an_mp3_has_no_click_within_a_clip_or_at_its_start(tmp_path):
    path = tmp_path / "a.mp3"
    soundfile.write(path, tone(16_000, 25), 16_000)
    plain, _ = soundfile.read(path, dtype="float32")
    clips = [path, *(Clip(str(path), start, start + 2) for start in (20, 1, 9.25, 23))]
    for source in audio_sources(clips, 30):
        expected = plain[source.frames.start : source.frames.stop]
        np.testing.assert_allclose(source.samples(16_000), expected, atol=1e-6)


def test_an_mp3s_parts_are_sought_in_one_opening(tmp_path, monkeypatch):
    """Each opening's first seek reads the file from its beginning."""
    path, sought, seek = noise(tmp_path / "a.mp3", 20), [], soundfile.SoundFile.seek
    monkeypatch.setattr(
        soundfile.SoundFile, "seek", lambda file, *to: sought.append(file) or seek(file, *to)
    )
    for source in audio_sources([Clip(str(path), start, start + 1) for start in (15, 6, 11)], 30):
        source.samples(16_000)
    assert len(set(sought)) == 1


def test_a_damaged_note_of_a_length_is_not_believed(tmp_path, monkeypatch):
    monkeypatch.setenv("DECODING_SWEEP_CACHE", str(tmp_path / "cache"))
    sound = audio_sources([noise(tmp_path / "a.wav")], 30)
    (note,) = (tmp_path / "cache").glob("*/*")
    written = note.read_bytes()
    for damaged in written.replace(b"64000", b"24000"), written[:-1], b"640", b"":
        assert damaged != written
        note.write_bytes(damaged)
        assert audio_sources([tmp_path / "a.wav"], 30) == sound
        assert note.read_bytes() == written


def test_identity_is_the_content(tmp_path):
    first = noise(tmp_path / "a.wav")
    copy = shutil.copy(first, tmp_path / "b.wav")
    before, same, part = audio_sources([first, copy, Clip(str(first), 1)], 30)
    assert (before.identity, before.seed) == (same.identity, same.seed)
    soundfile.write(first, tone(16_000), 16_000)
    [after] = audio_sources([first], 30)
    assert len({before.identity, part.identity, after.identity}) == 3
    with pytest.raises(InputError, match=r"a\.wav changed during the sweep"):
        before.samples(16_000)


def test_an_overlong_clip_is_refused_or_cut(tmp_path):
    path = noise(tmp_path / "a.flac")
    with pytest.raises(
        InputError, match=r"a\.flac lasts 4\.00 s and the model takes 3 s.*long_recordings\.py"
    ):
        audio_sources([path], 3)
    [cut], [whole] = audio_sources([path], 3, truncate=True), audio_sources([path], 4)
    assert (cut.truncated, cut.seconds, whole.truncated) == (True, 3, False)
    assert cut.identity != whole.identity


@pytest.mark.parametrize("kind", FORMATS)
def test_a_file_that_was_cut_short_is_refused(tmp_path, kind):
    path = noise(tmp_path / f"a.{kind}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match=rf"a\.{kind} is (cut short|damaged)"):
        audio_sources([path], 30)


def test_an_mp3_without_its_header_is_never_read_in_part(tmp_path):
    path, loud = tmp_path / "a.mp3", np.random.default_rng(0).uniform(-0.9, 0.9, 8_000)
    soundfile.write(
        path, np.r_[loud, np.zeros(300_000)], 16_000, bitrate_mode="VARIABLE", compression_level=0.1
    )
    content = path.read_bytes()
    path.write_bytes(content[content.index(content[:2], 100) :])
    with pytest.raises(InputError, match=r"a\.mp3 misstates its length"):
        audio_sources([path], 30)


def test_a_wav_from_a_pipe_states_no_length(tmp_path):
    path = noise(tmp_path / "a.wav")
    content = path.read_bytes()
    path.write_bytes(content[:4] + b"\xff" * 4 + content[8:40] + b"\xff" * 4 + content[44:])
    assert audio_sources([path], 30)[0].seconds == 4


def test_what_is_no_recording_is_refused(tmp_path):
    (tmp_path / "text.wav").write_text("no sound")
    soundfile.write(tmp_path / "empty.wav", np.zeros(0), 16_000)
    soundfile.write(tmp_path / "nan.wav", np.full(99, np.nan), 16_000, "FLOAT")
    noise(tmp_path / "short.wav")
    for name, times, message in [
        ("absent.wav", (), ": No such file"),
        ("text.wav", (), " is damaged, or is not WAV"),
        ("empty.wav", (), " holds no sound"),
        ("nan.wav", (), " holds samples that are not numbers"),
        ("short.wav", (3, 9), " from 3 s to 9 s runs past"),
        ("short.wav", (5,), " from 5 s holds no sound"),
    ]:
        with pytest.raises(InputError, match=name + message):
            audio_sources([Clip(str(tmp_path / name), *times)], 30)
