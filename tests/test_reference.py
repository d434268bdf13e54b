"""Clips as people really save them."""

import av
import numpy as np
import pytest
import soundfile
import soxr

from dllm_tts.audio import reading
from dllm_tts.errors import AudioError
from dllm_tts.voices import examples, open_voice


def encode(path, samples, codec, container=None):
    with av.open(path, "w", format=container) as output:
        stream = output.add_stream(codec, 48_000, layout="mono", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, 16_000, 48_000)[None], "flt", "mono")
        frame.sample_rate = 48_000
        output.mux([*stream.encode(frame), *stream.encode(None)])


def timbre(tts, path):
    voice = open_voice(path)
    heard = tts.family.codec.encode(voice.samples, voice.sample_rate).timbre
    return heard.mean_envelope.flatten().numpy()[:56], heard.median_octave.item()


SAVERS = {
    "stereo.wav": lambda p, x: soundfile.write(p, np.c_[x, x], 16_000),
    "one-sided.wav": lambda p, x: soundfile.write(p, np.c_[0 * x, x], 16_000),
    "inverted.wav": lambda p, x: soundfile.write(p, np.c_[x, -x], 16_000),
    "cd.flac": lambda p, x: soundfile.write(p, soxr.resample(np.c_[x, x], 16_000, 44_100), 44_100),
    "studio.wav": lambda p, x: soundfile.write(p, soxr.resample(x, 16_000, 96_000), 96_000, "PCM_24"),
    "quiet.wav": lambda p, x: soundfile.write(p, x / 300, 16_000, "FLOAT"),
    "offset.wav": lambda p, x: soundfile.write(p, x / 2 + 0.2, 16_000),
    "padded.wav": lambda p, x: soundfile.write(p, np.pad(x, 16_000 * 20), 16_000),
    "memo.m4a": lambda p, x: encode(p, x, "aac"),
    "browser.webm": lambda p, x: encode(p, x, "libopus"),
    "song.mp3": lambda p, x: encode(p, x, "libmp3lame"),
    "http:misnamed %d.wav": lambda p, x: encode(p, x, "libopus", "ogg"),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_clip_gives_the_same_voice_however_it_was_saved(tts, recording, tmp_path, name):
    SAVERS[name](tmp_path / name, recording)
    (envelope, octave), (clean_envelope, clean_octave) = timbre(tts, tmp_path / name), timbre(tts, "alder")
    assert np.abs(envelope - clean_envelope).mean() < 0.2
    assert octave == pytest.approx(clean_octave, abs=0.03)


def test_tags_in_an_old_encoding_do_not_matter(recording, tmp_path):
    with soundfile.SoundFile(path := tmp_path / "tagged.wav", "w", 16_000, 1) as file:
        file.title = "cafe"
        file.write(recording)
    path.write_bytes(path.read_bytes().replace(b"cafe", b"caf\xe9", 1))
    assert open_voice(path).duration_s > 6


def test_bad_clips_are_refused_by_cause(bad_clips):
    for cause, path in bad_clips.items():
        with pytest.raises(AudioError, match=cause):
            open_voice(path)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(np.zeros(0), "0.0 s long"), (np.random.default_rng(0).normal(0, 0.1, 80_000), "steady noise")],
)
def test_clips_without_speech_are_refused(tmp_path, samples, cause):
    soundfile.write(tmp_path / "clip.wav", samples, 16_000)
    with pytest.raises(AudioError, match=cause):
        open_voice(tmp_path / "clip.wav")


@pytest.mark.parametrize("name", examples())
def test_a_second_and_a_half_of_speech_is_enough(tts, tmp_path, name):
    samples = open_voice(name).samples
    for start in (1600, 24_000, 48_000):
        soundfile.write(tmp_path / "brief.wav", samples[start : start + 24_000], 16_000)
        assert tts.speak("Seven.", tmp_path / "brief.wav", seed=0).duration_s > 0.3


def test_a_long_clip_is_cut_to_a_window_and_loses_its_transcript(recording, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.r_[np.zeros(16_000 * 60), np.tile(recording, 16)], 16_000)
    voice = open_voice(tmp_path / "long.wav", "The words of the whole recording.")
    assert voice.start_s >= 59.9
    assert 8 < voice.duration_s <= 15
    assert voice.transcript is None


def test_a_clip_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_CLIP_S", 2)
    with pytest.raises(AudioError, match="longer than"):
        open_voice("alder")


def test_a_playlist_cannot_read_another_file(recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", recording, 16_000)
    (tmp_path / "upload.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError):
        open_voice("upload.wav")


def test_an_unknown_voice_lists_the_examples():
    with pytest.raises(AudioError, match="willow, alder"):
        open_voice("nobody.wav")
