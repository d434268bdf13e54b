"""`dllm-tts ablate`, with a judge that counts its work."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from dllm_tts.evaluation import ablations
from dllm_tts.evaluation.scores import Row
from dllm_tts.loading import fetch
from dllm_tts.voices import examples

GRID = "ablate", "meta.lst", "--step-counts", "2, 8", "--block-sizes", "8,32", "--steps", 8


@pytest.fixture
def judged(monkeypatch, tmp_path):
    """The name of each take that is scored."""
    names = []

    class Judge:
        def __init__(self, pairs, whisper):
            pass

        def row(self, pair, samples, sample_rate):
            names.append(pair.name)
            errors = 99 if "Open" in pair.text else len(samples) % 9
            return Row(pair.name, pair.speaker, pair.text, "", 9, errors, 9, 0, float(samples.std()), True, 3)

    monkeypatch.setattr(ablations, "Judge", Judge)
    write_list(tmp_path, "Good morning.", "Shut the gate.")
    return names


def write_list(folder, *texts):
    rows = (f"{name}||{voice.path}|{text}" for (name, voice), text in zip(examples().items(), texts, strict=False))
    (folder / "meta.lst").write_text("\n".join(rows))


def measured(folder, *names):
    results = json.loads((folder / "ablation/ablation.json").read_text())["results"]
    return [[result["scores"][name] for name in names] for result in results]


def test_the_papers_grid_gives_a_block_as_many_steps_as_frames(tts):
    sweeps = ablations.plan_sweeps(tts, [8, 16], [16, 64], temperature=0.0, steps=None)
    grid = {name: [(p["steps"], p["block_size"], p["temperature"]) for p in points] for name, points in sweeps.items()}
    assert grid == {"steps": [(8, 32, 0), (16, 32, 0)], "block_size": [(16, 16, 0), (64, 64, 0)]}


def test_nothing_is_scored_twice_when_a_run_is_resumed_retimed_or_edited(run, judged, tmp_path):
    assert run(*GRID)[0] == 0 and len(judged) == 6
    scores, speeds = measured(tmp_path, "wer", "similarity", "passes"), measured(tmp_path, "rtf", "cpu_rtf")
    assert scores[1] == scores[3] and scores[0][2]["value"] <= 2 < scores[1][2]["value"]
    assert (tmp_path / "ablation/ablation.md").read_text("utf-8").count("\n|") == 6
    assert (tmp_path / "ablation/ablation.png").read_bytes().startswith(b"\x89PNG")

    assert run(*GRID, "--retime")[::2] == (0, "") and len(judged) == 6
    assert measured(tmp_path, "rtf", "cpu_rtf") != speeds
    next((tmp_path / "ablation/takes").iterdir()).unlink()
    assert "before retiming" in run(*GRID, "--retime")[2]
    assert run(*GRID)[0] == 0 and len(judged) == 9
    assert measured(tmp_path, "wer", "similarity", "passes") == scores

    write_list(tmp_path, "Good morning.", "Open the gate.")
    edited = list(examples())[1]
    assert f"more errors than words for 1 pair: {edited}." in run(*GRID)[1] and judged[9:] == [edited] * 3


def test_scores_from_other_weights_or_a_damaged_file_are_never_mixed_in(run, judged, tmp_path):
    weights = shutil.copytree(fetch("mini"), tmp_path / "run") / "model.safetensors"
    arguments = "ablate", "meta.lst", "--model", "run", "--step-counts", 4, "--block-sizes", ""
    assert run(*arguments)[0] == 0
    save_file({name: np.float32(0.9) * tensor for name, tensor in load_file(weights).items()}, tmp_path / "new")
    (tmp_path / "new").replace(weights)
    assert "scores from another run" in run(*arguments)[2]
    assert "now have other codes" in run(*arguments, "--retime")[2]
    for path in (tmp_path / "ablation/takes").iterdir():
        path.write_text("{")
    assert "is damaged" in run(*arguments)[2]


@pytest.mark.parametrize(("option", "cause"), [("--step-counts", "whole numbers"), ("-o", "Cannot write")])
def test_a_mistake_is_refused_before_any_work(run, judged, option, cause):
    code, _, err = run("ablate", "meta.lst", option, "meta.lst")
    assert (code, judged) == (1, []) and cause in err
