"""Runs that need processes of their own: `python -m tests.training_processes together|killed ROOT`."""

import itertools
import multiprocessing
import os
import signal
import sys
from pathlib import Path

from dllm_tts import storage
from tests.runs import quickly

KINDS = {
    "ddp": {"precision": "bf16"},
    "accumulated": {"optimizer": "adamw", "batch_size": 7, "micro_tokens": 90},
    "fsdp": {"optimizer": "adamw", "shard": True},
    "fsdp-muon": {"shard": True},
}


def together(root):
    """Each kind stops half way and goes on. One is left there, for a single process to finish."""
    for kind, settings in KINDS.items():
        for max_steps in (3, None):
            quickly(root / "data", root / kind, max_steps=max_steps, **settings)
    quickly(root / "data", root / "half", max_steps=3, **KINDS["fsdp"])


def killed(root):
    """Kills a run while it writes its first file, another while it writes its second, and so on; each then goes on."""
    quickly(root / "data", root / "whole", steps=4)
    for number in itertools.count():
        folder = root / f"killed-{number}"
        child = multiprocessing.get_context("fork").Process(target=_die_writing, args=(root / "data", folder, number))
        child.start()
        child.join()
        if child.exitcode != -signal.SIGKILL:
            sys.exit(child.exitcode)
        quickly(root / "data", folder, steps=4)


def _die_writing(data, folder, number):
    files = itertools.count()

    def flush(descriptor):
        if next(files) == number:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
            os.kill(os.getpid(), signal.SIGKILL)

    os.fsync, storage._THIS_RUN = flush, "forked"
    quickly(data, folder, steps=4)


if __name__ == "__main__":
    {"together": together, "killed": killed}[sys.argv[1]](Path(sys.argv[2]))
