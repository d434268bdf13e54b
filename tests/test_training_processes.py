"""Several processes train as one does, and a killed run goes on as if it had not been."""

import os
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from dllm_tts.codecs.pretrained import CodecInfo
from dllm_tts.compute.threads import one_thread
from tests.runs import logged, quickly, state, write_data
from tests.training_processes import KINDS


@pytest.fixture
def start(tmp_path, request):
    write_data(tmp_path / "data", CodecInfo("mimi", "unused", 24_000, 12.5, 3, 64, "unused"))

    def start(*arguments):
        variables = os.environ | {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        command = [sys.executable, "-m", *arguments, tmp_path]
        done = subprocess.run(command, cwd=request.config.rootpath, env=variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return start


def test_two_processes_give_the_loss_and_weights_of_one(start, tmp_path):
    two = "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"
    start(*two, "-m", "tests.training_processes", "together")
    with one_thread():
        alone = {kind: quickly(tmp_path / "data", tmp_path / f"{kind}-alone", **KINDS[kind]) for kind in KINDS}
        alone["half"] = alone["fsdp"]
        quickly(tmp_path / "data", tmp_path / "half", **KINDS["fsdp"])
    for kind, expected in alone.items():
        tolerance = 0 if kind == "ddp" else 1e-5
        torch.testing.assert_close(state(tmp_path / kind), state(expected), atol=tolerance, rtol=0)
        for name in ("train/loss", "validation/loss"):
            assert logged(tmp_path / kind, name)[6] == pytest.approx(logged(expected, name)[6], rel=1e-4)


def test_a_run_killed_while_writing_any_file_resumes_to_the_same_weights(start, tmp_path):
    start("tests.training_processes", "killed")
    whole, runs = tmp_path / "whole", list(tmp_path.glob("killed-*"))
    assert len(runs) == 8  # the record, three files in each of two saves, and a run that outlived them
    for folder in runs:
        for file in ("model.safetensors", "training/state.safetensors"):
            torch.testing.assert_close(load_file(folder / file), load_file(whole / file), atol=0, rtol=0)
        assert logged(folder) == logged(whole)
        assert not list(folder.rglob(".*"))
