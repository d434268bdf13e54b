"""Streamed against whole decoding, for real Mimi and for X-Codec2 at full size: `python -m benchmarks.codecs`."""

import sys
import time

import numpy as np
import torch

from benchmarks.common import machine
from dllm_tts.audio.reading import read_audio
from dllm_tts.codecs.pretrained import Codec, load_codec
from dllm_tts.codecs.streaming import Decoding, StreamingDecoder
from dllm_tts.voices import examples


def streamed(decoding: Decoding, codes: np.ndarray, block_frames: int) -> np.ndarray:
    decoder, starts = StreamingDecoder(decoding), range(0, len(codes), block_frames)
    return np.concatenate([decoder.push(codes[at : at + block_frames].tolist(), at == starts[-1]) for at in starts])


def snr_db(whole: np.ndarray, pieces: np.ndarray) -> float:
    return float(10 * np.log10(np.square(whole).sum() / (np.square(whole - pieces).sum() + 1e-30)))


def random_xcodec2() -> Codec:
    from transformers import Xcodec2Config, Xcodec2Model

    from dllm_tts.codecs.xcodec2 import Xcodec2

    torch.manual_seed(0)
    return Xcodec2(Xcodec2Model(Xcodec2Config()).eval().requires_grad_(False), "random", None)


def report(codec: Codec, block_frames: int) -> None:
    clips = [read_audio(example.path) for example in list(examples().values())[:2]]
    speech_s, start = sum(len(samples) / rate for samples, rate in clips), time.perf_counter()
    codes = np.concatenate([codec.encode(*clip) for clip in clips])
    encoded, whole = time.perf_counter(), codec.decode(codes)
    decoded, pieces = time.perf_counter(), streamed(codec.decoding(), codes, block_frames)
    rtfs = np.diff([start, encoded, decoded, time.perf_counter()]) / speech_s
    print(f"{codec.info.name} ({codec.info.source}), {speech_s:.1f} s in blocks of {block_frames} frames")
    print(f"  streamed against whole: {snr_db(whole, pieces):.1f} dB")
    print("  RTF to encode {:.2f}, to decode whole {:.2f}, to stream {:.2f}".format(*rtfs))


if __name__ == "__main__":
    print(f"{machine()}, {torch.get_num_threads()} threads")
    report(load_codec("mimi"), 16)
    report(load_codec("xcodec2", sys.argv[1]) if sys.argv[1:] else random_xcodec2(), 32)
