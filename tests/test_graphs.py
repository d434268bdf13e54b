"""The GPU's path. Without a GPU, graphs are imitated by recording operations and replaying them on the same memory."""

from contextlib import contextmanager, nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import dllm_tts
from dllm_tts.compute import graphs
from dllm_tts.diffusion.loop import step, take_steps

MODELS = ["mini", "chatterbox-flash", "omnivoice"]
TEXTS = ["The kettle is on, and the tea will be ready soon.", "Is it?", "The toast is in, and it may burn before long."]
WAITS = {"item", "_local_scalar_dense", "is_nonzero", "nonzero", "masked_select", "equal", "lift_fresh", "unique"}


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        result = operation(*arguments, **options or {})
        self.calls.append((operation, arguments, options or {}, result))
        return result

    @property
    def names(self):
        return {call[0].overloadpacket.__name__ for call in self.calls}


class ImitatedGraph:
    """As with a real graph, no Python runs again and every tensor stays where it was."""

    replays = batched_replays = 0

    def pool(self):
        return 0, 0

    def replay(self):
        ImitatedGraph.replays += 1
        ImitatedGraph.batched_replays += any(
            call[0].__name__.startswith("silu") and len(call[3]) > 2 for call in self.calls
        )
        for operation, arguments, options, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **options)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


@contextmanager
def record(graph, *_, **__):
    with Recorder() as recorder:
        yield
    assert not recorder.names & (WAITS | {"rand", "randn", "randn_like", "exponential_", "istft"})
    graph.calls = recorder.calls


@pytest.fixture(autouse=True)
def _through_torch(monkeypatch):
    """As on a GPU."""
    monkeypatch.setattr("dllm_tts.compute.exported.graphs_wanted", lambda: False)


def imitate_graphs(monkeypatch, capture=record):
    monkeypatch.setattr("dllm_tts.compute.graphs._DEVICE_TYPE", "cpu")
    for name in ("Stream", "current_stream", "stream", "device"):
        monkeypatch.setattr(torch.cuda, name, lambda _: nullcontext())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", ImitatedGraph)
    monkeypatch.setattr(torch.cuda, "graph", capture)
    monkeypatch.setattr(graphs, "_side_stream", lambda device: None)


def speeches(tts):
    return [tts.speak(text, "alder", seed=1, steps=3) for text in TEXTS]


def codes(tts, together):
    """Four unlike jobs' codes, from steps that they share or take alone."""
    prompt, unguided = tts.family.prompt(tts.voice("alder")), {"guidance": 0} if "guidance" in tts.spec.controls else {}
    sized = {"block_size": 20} if "block_size" in tts.spec.controls else {}
    choices = [{"steps": 3}, {"steps": 4} | unguided, {"steps": 2} | sized, {"steps": 4}]
    settings = [tts.spec.settings("", **choice) for choice in choices]
    made = {
        next(tts.family.segments(text, prompt, own, 1)).job: [] for text, own in zip(TEXTS * 2, settings, strict=False)
    }
    while jobs := [job for job in made if not job.reason][: None if together else 1]:
        for job, events in zip(jobs, step(jobs), strict=True):
            assert job.error is None
            made[job] += [event.codes for event in events]
    return list(made.values())


def assert_same(these, those):
    for one, other in zip(these, those, strict=True):
        assert one.trace.replay() == other.trace.replay()
        np.testing.assert_allclose(one.audio, other.audio, atol=3e-3)


@pytest.mark.parametrize("name", MODELS)
def test_imitated_graphs_equal_eager(folders, name, monkeypatch):
    eager = speeches(dllm_tts.load(folders.get(name, name), "cpu"))
    imitate_graphs(monkeypatch)
    monkeypatch.setattr("dllm_tts.diffusion.loop.Job.stride", 16)
    tts, replays = dllm_tts.load(folders.get(name, name), "cpu"), ImitatedGraph.replays
    assert_same(speeches(tts), eager)
    assert ImitatedGraph.replays > replays


@pytest.mark.parametrize("name", MODELS)
def test_imitated_graphs_of_batches_equal_eager_jobs_alone(folders, name, monkeypatch):
    eager = codes(dllm_tts.load(folders.get(name, name), "cpu"), together=False)
    imitate_graphs(monkeypatch)
    monkeypatch.setattr("dllm_tts.diffusion.loop.Job.stride", 2)
    replays = ImitatedGraph.batched_replays
    assert codes(dllm_tts.load(folders.get(name, name), "cpu"), together=True) == eager
    assert ImitatedGraph.batched_replays > replays


@pytest.mark.parametrize("name", MODELS[1:])
def test_after_warming_up_a_sentence_needs_no_new_graph_for_its_steps(folders, name, monkeypatch):
    imitate_graphs(monkeypatch)
    monkeypatch.setattr(graphs, "_capture", lambda function, inputs: captured.append(function) or function)
    captured, tts = [], dllm_tts.load(folders[name], "cpu")
    tts.warm()
    captured.clear()
    tts.speak(TEXTS[0], seed=0)
    assert not [function for function in captured if "runtime" in getattr(function, "__module__", "")]


def test_a_failed_capture_warns_and_falls_back_to_eager(folders, released, monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("operation not permitted when stream is capturing")

    eager = speeches(released["chatterbox-flash"])
    imitate_graphs(monkeypatch, fail)
    with pytest.warns(UserWarning, match="could not be captured.*not permitted"):
        assert_same(speeches(dllm_tts.load(folders["chatterbox-flash"], "cpu")), eager)


def test_streams_have_a_cache_each_and_a_closed_one_gives_its_cache_back(folders, monkeypatch):
    imitate_graphs(monkeypatch)
    tts = dllm_tts.load(folders["chatterbox-flash"], "cpu")
    streams = [tts.stream(TEXTS[0], seed=seed) for seed in range(2)]
    for stream in streams:
        next(stream)
    assert not tts.family.caches.free[2, 1024]
    for stream in streams:
        stream.close()
    assert len({id(cache) for cache in tts.family.caches.free[2, 1024]}) == 2


@pytest.mark.parametrize("name", MODELS[1:])
@pytest.mark.parametrize("temperature", [0, 1])
@pytest.mark.parametrize(("callers", "graphed"), [(1, False), (3, True)])
def test_steps_never_wait_for_the_device(folders, released, name, temperature, callers, graphed, monkeypatch):
    tts = dllm_tts.load(folders[name], "cpu") if graphed else released[name]
    settings = tts.spec.settings(name, temperature=temperature, steps=8)
    if graphed:
        imitate_graphs(monkeypatch)
        monkeypatch.setattr(graphs, "_capture", lambda function, inputs: function)
    monkeypatch.setattr("dllm_tts.diffusion.loop.Job.stride", 8)
    prompt = tts.family.prompt(tts.voice("alder"))
    jobs = [next(tts.family.segments(text, prompt, settings, 0)).job for text in TEXTS[:callers]]
    with torch.inference_mode(), Recorder() as recorder:
        take_steps(jobs)
    assert [len(job.choices) for job in jobs] == [8] * callers
    assert not recorder.names & WAITS


@pytest.mark.parametrize("name", MODELS[1:])
def test_bfloat16_logits_are_close_to_float32s(folders, released, name):
    def first_logits(tts):
        job = next(tts.family.segments(TEXTS[0], tts.family.prompt(tts.voice("alder")), tts.defaults, 0)).job
        with torch.inference_mode():
            return job.denoiser.logits(job.denoiser.forward([job.denoiser], [job.canvas])[0], job.masked)

    rough, exact = first_logits(dllm_tts.load(folders[name], "cpu", "bfloat16")), first_logits(released[name])
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
@pytest.mark.filterwarnings("error:A CUDA graph")
@pytest.mark.parametrize("name", MODELS)
def test_cuda_graphs_equal_eager(folders, name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    graphed = speeches(dllm_tts.load(folders.get(name, name), "cuda", "float32"))
    monkeypatch.setenv("DLLM_TTS_GRAPHS", "0")
    assert_same(graphed, speeches(dllm_tts.load(folders.get(name, name), "cuda", "float32")))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
@pytest.mark.filterwarnings("error:A CUDA graph")
@pytest.mark.parametrize("name", MODELS)
def test_cuda_batches_equal_requests_alone(folders, name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    tts = dllm_tts.load(folders.get(name, name), "cuda", "float32")
    assert codes(tts, together=True) == codes(tts, together=False)
