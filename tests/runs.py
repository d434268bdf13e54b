"""Small prepared data, and runs that take a second."""

import numpy as np
from safetensors.torch import load_file

from dllm_tts.training.run import train
from dllm_tts.training.shards import Clip, shard_path, write_index, write_shard

TEXTS = ["One red hen.", "Two wet dogs ran.", "A cold night.", "Is it far?", "We met at noon.", "Go home."]
SMALL = {"width": 32, "layers": 2, "heads": 2, "hidden": 48, "batch_size": 4, "block_size": 4, "prompt_s": 0.5}
QUICK = {"steps": 6, "save_every": 2, "samples": 0, "precision": "fp32", "workers": 0}


def write_data(folder, codec, texts=TEXTS, speakers="aaabbb"):
    rng = np.random.default_rng(0)
    clips = [
        Clip(
            f"clip{n:03}", text, speakers[n : n + 1], rng.integers(codec.vocabulary, size=(7 + n % 9, codec.codebooks))
        )
        for n, text in enumerate(texts)
    ]
    return write_clips(folder, codec, clips)


def write_clips(folder, codec, clips):
    folder.mkdir(exist_ok=True)
    write_shard(shard_path(folder, len(clips)), clips, {})
    write_index(folder, codec, [len(clips)])
    return folder


def quickly(data, folder, preset="tiny", *, init=None, max_steps=None, shape=SMALL, device="cpu", **settings):
    train(data, folder, preset, init=init, max_steps=max_steps, device=device, settings=shape | QUICK | settings)
    return folder


def options(**settings):
    return [f"--set={key}={value}" for key, value in (SMALL | QUICK | settings).items()]


def state(folder):
    return load_file(folder / "training/state.safetensors")


def logged(folder, name="train/loss"):
    """Each step's latest value. TensorBoard orders files by their names, which tie within one second."""
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    events = [event for path in (folder / "logs").iterdir() for event in LegacyEventFileLoader(str(path)).Load()]
    events.sort(key=lambda event: event.wall_time)
    return {event.step: value.simple_value for event in events for value in event.summary.value if value.tag == name}
