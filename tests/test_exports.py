import html
import re
import tracemalloc

import av
import numpy as np
import pyloudnorm
import pysubs2
import pytest
import soundfile
import soxr

from dllm_tts.audio.loudness import LUFS_RANGE, pieces_at_target, to_target
from dllm_tts.audio.reading import read_audio, read_comments
from dllm_tts.audio.subtitles import ROW_CHARACTERS, ROWS, Cue, write_subtitles
from dllm_tts.audio.writing import SUFFIXES, write_audio, write_pieces
from dllm_tts.errors import OutputError, SettingError

RATE = 16_000
MARKUP = r"<b>x</b> {\an8} \N --> & &amp; {\p1}"


def lufs(samples, rate=RATE):
    return pyloudnorm.Meter(rate).integrated_loudness(samples)


@pytest.mark.parametrize("rate", [16_000, 22_050])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_holds_the_sound_and_the_tag(tmp_path, recording, suffix, rate):
    samples = recording[: 3 * RATE]
    write_pieces(path := tmp_path / f"out{suffix.upper()}", np.array_split(samples, 7), rate, "A tag")
    heard, heard_rate = read_audio(path)
    heard = soxr.resample(heard, heard_rate, rate)
    assert abs(len(heard) - len(samples)) <= 1
    assert np.corrcoef(heard[: len(samples) - 1], samples[:-1])[0, 1] > 0.9
    assert "A tag" in read_comments(path)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, recording):
    def pieces():
        yield recording
        raise OSError(28, "No space left on device")

    (path := tmp_path / "out.wav").write_bytes(b"old")
    with pytest.raises(OutputError, match="No space"):
        write_pieces(path, pieces(), RATE, "A tag")
    assert [(found.name, found.read_bytes()) for found in tmp_path.iterdir()] == [("out.wav", b"old")]


def test_a_write_spares_the_draft_of_another_that_is_under_way(tmp_path, recording):
    def pieces():
        write_audio(tmp_path / "out.wav", recording[:10], RATE, "A tag")
        yield recording

    write_pieces(tmp_path / "out.wav", pieces(), RATE, "A tag")
    assert soundfile.info(tmp_path / "out.wav").frames == len(recording)


@pytest.mark.parametrize("scale", [1, 1e-4])
@pytest.mark.parametrize("target", [LUFS_RANGE[0], -16, LUFS_RANGE[1]])
def test_a_target_is_reached_without_clipping(recording, target, scale):
    levelled = to_target(np.tile(recording, 5) * scale, RATE, target)
    assert lufs(levelled) == pytest.approx(target, abs=0.2)
    assert np.abs(soxr.resample(levelled, 1, 4)).max() < 10 ** (-1 / 20)


def test_the_gain_moves_smoothly_even_between_pieces(recording):
    samples = np.tile(recording, 5)
    samples[30 * RATE - 3] = 1
    gains = to_target(samples + 1e-6, RATE, -12) / (samples + 1e-6)
    assert gains.min() < gains.max() / 2
    assert np.abs(np.diff(gains)).max() < gains.max() / 300


def test_short_and_silent_sounds_are_levelled_safely(recording):
    assert not to_target(np.zeros(RATE, np.float32), RATE, -16).any()
    for length in (0, 1, 3000):
        levelled = to_target(recording[20_000 : 20_000 + length], RATE, -16)
        assert len(levelled) == length
        assert (np.abs(levelled) < 1).all()


@pytest.mark.parametrize("target", [0, -41, float("nan"), "loud", True])
def test_a_loudness_out_of_range_is_refused(recording, target):
    with pytest.raises(SettingError, match="-40 to -12"):
        to_target(recording, RATE, target)


def test_levelling_and_writing_hold_no_copy_of_a_long_sound(tmp_path, recording):
    to_target(recording, RATE, -16)  # its imports are not counted
    samples = np.tile(recording, 100)
    tracemalloc.start()
    write_pieces(tmp_path / "long.wav", pieces_at_target(samples, RATE, -30), RATE, "A tag")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < samples.nbytes * 0.75


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
@pytest.mark.parametrize(
    "text", ["It was late, and the long-awaited ferry had left. " * 9, "明天会下雨。" * 40, "x" * 300]
)
def test_a_long_line_becomes_cues_that_fit(tmp_path, suffix, text):
    write_subtitles(path := tmp_path / f"out{suffix}", [Cue(2, 32, "Ann", text)])
    cues = pysubs2.load(path)
    rows = [cue.plaintext.splitlines() for cue in cues]
    assert all(len(shown) <= ROWS and max(map(len, shown)) <= ROW_CHARACTERS for shown in rows)
    assert "".join(map("".join, rows)).removeprefix("Ann:").replace(" ", "") == text.replace(" ", "")
    assert [cue.start for cue in cues] + [32_000] == [2000] + [cue.end for cue in cues]


def test_markup_stays_text_in_vtt(tmp_path):
    write_subtitles(tmp_path / "out.vtt", [Cue(0, 1, "A>\n\n<i>", MARKUP)])
    speaker, text = re.fullmatch(
        r"<v ([^<>]*)>([^<>]*)\n\n", (tmp_path / "out.vtt").read_text("utf-8").split("\n", 4)[4]
    ).groups()
    assert (html.unescape(speaker), html.unescape(text).replace("\u2060", "")) == ("A> <i>", MARKUP)


def test_markup_stays_text_for_a_player_of_srt(tmp_path):
    write_subtitles(tmp_path / "out.srt", [Cue(0, 1, "", MARKUP)])
    with av.open(tmp_path / "out.srt") as container:
        (shown,) = [cue.ass.decode().split(",", 8)[8] for cue in container.decode(subtitles=0)]
    assert not re.search(r"[{}]|\\[Nnh]", shown)
    assert shown.replace("\u2060", "") == MARKUP.replace("{", "｛").replace("}", "｝")
