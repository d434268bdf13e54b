"""Clips as people really save them."""

from itertools import groupby

import av
import numpy as np
import pytest
import soundfile
import soxr

from dllm_tts.audio import reading
from dllm_tts.audio.cleaning import denoised
from dllm_tts.errors import AudioError
from dllm_tts.voices import examples, open_voice


def encode(path, samples, codec, container=None):
    with av.open(path, "w", format=container) as output:
        stream = output.add_stream(codec, 48_000, layout="mono", bit_rate=128_000)
        frame = av.AudioFrame.from_ndarray(soxr.resample(samples, 16_000, 48_000)[None], "flt", "mono")
        frame.sample_rate = 48_000
        output.mux([*stream.encode(frame), *stream.encode(None)])


def film(path, samples):
    with av.open(path, "w") as output:
        picture, sound = output.add_stream("mpeg4", 1), output.add_stream("aac", 16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate = 16_000
        output.mux([*picture.encode(av.VideoFrame(640, 480, "yuv420p")), *picture.encode(None)])
        output.mux([*sound.encode(frame), *sound.encode(None)])


def quiet_moments_db(samples):
    """How far the quietest twentieth lies below the whole."""
    power = samples[: len(samples) // 320 * 320].reshape(-1, 320).var(1)
    return 10 * np.log10(power.mean() / np.quantile(power, 0.05))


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
    "broadcast.wav": lambda p, x: soundfile.write(p, soxr.resample(x, 16_000, 48_000), 48_000, "PCM_24"),
    "surround.wav": lambda p, x: soundfile.write(p, x[:, None] * [0, 0, 1, 0, 0, 0], 16_000),
    "unscaled.wav": lambda p, x: soundfile.write(p, x * 32768, 16_000, "FLOAT"),
    "vorbis.ogg": lambda p, x: soundfile.write(p, x, 16_000, compression_level=0),
    "film.mov": film,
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


def test_a_telephone_clip_gives_the_same_voice_in_its_band(tts, recording, tmp_path):
    soundfile.write(tmp_path / "call.wav", soxr.resample(recording, 16_000, 8000), 8000, "ULAW")
    (envelope, octave), (clean_envelope, clean_octave) = timbre(tts, tmp_path / "call.wav"), timbre(tts, "alder")
    assert np.abs(envelope - clean_envelope)[:44].mean() < 0.2
    assert octave == pytest.approx(clean_octave, abs=0.03)


def test_a_good_clip_is_left_exactly_as_it_is(recording):
    voice = open_voice("alder")
    np.testing.assert_array_equal(voice.samples, recording[round(voice.start_s * 16_000) :][: len(voice.samples)])


FAULTS = {
    "faint": lambda x, time_s: x / 100,
    "clipped": lambda x, time_s: (8 * x).clip(-1, 1),
    "hum": lambda x, time_s: x + 0.02 * sum(np.sin(2 * np.pi * 50 * k * time_s) / k for k in (1, 2, 3, 5)),
    "hiss": lambda x, time_s: x + np.random.default_rng(0).normal(0, 0.015, len(x)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_poor_clip_is_levelled_and_its_noise_is_not_cloned(tts, recording, tmp_path, fault):
    soundfile.write(path := tmp_path / "poor.wav", FAULTS[fault](recording, np.arange(len(recording)) / 16_000), 16_000)
    voice = open_voice(path)
    assert voice.samples.std() > 0.05
    assert quiet_moments_db(denoised(voice.samples, 16_000)) > 23  # which is what the released models are given
    poor, clean = (tts.speak("Good morning, and welcome aboard.", x, seed=0).audio for x in (voice, "alder"))
    assert 0.6 < poor.std() / clean.std() < 1.6
    assert quiet_moments_db(poor) > 30
    assert timbre(tts, path)[1] == pytest.approx(timbre(tts, "alder")[1], abs=0.05)


@pytest.mark.parametrize(
    "transcript", [None, "Purple zebras juggle. " * 3, "明天会下雨。", "No. " * 10_000], ids=range(4)
)
def test_a_missing_or_wrong_transcript_puts_no_sound_in_the_speech(tts, transcript):
    def sounds(voice):
        (codes,) = tts.speak("Seven ships.", voice, seed=0).trace.replay()
        return [label for label, _ in groupby(map(tts.family.label, codes)) if label != "pause"]

    assert sounds(open_voice(examples()["alder"].path, transcript)) == sounds("alder")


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
    assert max(voice.samples[:800].std(), voice.samples[-800:].std()) < 0.1 * voice.samples.std()  # cut at pauses
    assert voice.heard_as("What the window says.", True).transcript == "What the window says."


def test_two_hours_are_refused_without_being_decoded(tmp_path, monkeypatch):
    with soundfile.SoundFile(tmp_path / "long.flac", "w", 8000, 1) as file:
        for _ in range(120):
            file.write(np.zeros(8000 * 60, np.int16))
    monkeypatch.delattr(reading, "_decode")
    with pytest.raises(AudioError, match="longer than 30 minutes"):
        open_voice(tmp_path / "long.flac")


def test_a_clip_that_understates_its_length_is_refused_too(monkeypatch):
    monkeypatch.setattr(reading, "LONGEST_CLIP_S", 2)
    monkeypatch.setattr(reading, "_is_too_long", lambda *_: False)
    with pytest.raises(AudioError, match="longer than"):
        open_voice(examples()["alder"].path)


def test_a_playlist_cannot_read_another_file(recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("private.wav", recording, 16_000)
    (tmp_path / "upload.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(AudioError):
        open_voice("upload.wav")


def test_an_unknown_voice_lists_the_examples():
    with pytest.raises(AudioError, match="willow, alder"):
        open_voice("nobody.wav")
