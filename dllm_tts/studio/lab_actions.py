"""Answers one visitor's request from the lab."""

import base64
import tempfile
from pathlib import Path
from typing import Any

from dllm_tts.diffusion.settings import MEANINGS, RANGES
from dllm_tts.errors import SettingError, TextError
from dllm_tts.family import Spec
from dllm_tts.lab.exhibits import exhibit
from dllm_tts.lab.experiments import COMPARED, PRESETS, Keeping, preset
from dllm_tts.lab.hearing import guess
from dllm_tts.lab.lessons import lessons
from dllm_tts.lab.pages import first_guesses, page
from dllm_tts.pipeline import choose_seed
from dllm_tts.studio import lab_requests as asks
from dllm_tts.studio.controls import typed_seed
from dllm_tts.studio.lab_bench import LARGEST_TRACE_BYTES, Bench, Working, recorded
from dllm_tts.studio.lab_runs import Specimen
from dllm_tts.studio.speaker import Order
from dllm_tts.studio.visitors import Visitors
from dllm_tts.studio.voices_tab import voice_choices

MOST_CHARACTERS, MOST_COMPARED_CHARACTERS = 12_000, 1000
Answer = dict[str, Any]


class LabActions:
    def __init__(self, bench: Bench, visitors: Visitors, token: str) -> None:
        self.bench, self.visitors, self.token = bench, visitors, token

    def answer(self, asked: asks.Asked) -> Working[Answer]:
        match asked:
            case asks.Fetch():
                fetchers = {"recordings": self._recordings, "offers": self._offers, "spoken": self._spoken}
                return fetchers.get(asked.action, self._lessons)()
            case asks.Hear():
                return self._hear(asked)
            case asks.Save():
                return self._save(self._specimen(asked.run), asked.kind)
            case asks.Vary(preset=str(name)) if asked.run in PRESETS:
                return shown(recorded()[name])
        self.visitors.check_room()
        specimen = yield from self._make(asked)
        return shown(self.visitors.get(self.token).runs.keep(specimen))

    def _make(self, asked: asks.Speak | asks.Vary | asks.Redraw | asks.Reopen) -> Working[Specimen]:
        library = self.visitors.get(self.token).library
        match asked:
            case asks.Reopen():
                return self.bench.reopen(f"“{asked.name[:100]}”", asked.gzip, library.find(asked.voice))
            case asks.Speak():
                _check_length(asked.text, MOST_CHARACTERS, "The lab speaks")
                voice, seed = library.find(asked.voice), choose_seed(typed_seed(asked.seed))
                return self.bench.speak(Order(asked.model, asked.text, voice, seed, _chosen(asked.settings)))
            case asks.Vary():
                return self.bench.speak(self._varied(self._specimen(asked.run), asked))
        return self.bench.speak(_redrawn(self._specimen(asked.run), asked.block))

    def _specimen(self, name: str) -> Specimen:
        return recorded()[name] if name in PRESETS else self.visitors.get(self.token).runs.get(name)

    def _recordings(self) -> Answer:
        return {name: shown(specimen) for name, specimen in recorded().items()}

    def _lessons(self) -> Answer:
        return lessons(self.bench.model("mini"))

    def _offers(self) -> Answer:
        shelf = self.bench.shelf
        return {
            "models": {name: _offer(spec) for name, spec in shelf.specs.items()},
            "first": next(iter(shelf.loaded), shelf.first),
            "voices": voice_choices(self.visitors.get(self.token).library if self.token else None),
            "ranges": RANGES,
            "meanings": MEANINGS,
            "largestTrace": LARGEST_TRACE_BYTES,
        }

    def _spoken(self) -> Answer:
        runs = self.visitors.get(self.token).runs
        if (spoken := runs.spoken) is None:
            raise TextError("There is no recent speech: press Speak under One voice first.")
        self.visitors.check_room()
        return shown(runs.keep(spoken))

    def _varied(self, specimen: Specimen, asked: asks.Vary) -> Order:
        order, changes = specimen.order, _chosen(asked.settings)
        _check_length(order.text, MOST_COMPARED_CHARACTERS, "A comparison takes")
        if asked.preset:
            changes = preset(asked.preset, self.bench.model(order.model).spec, specimen.blocks[0].segment.codebooks)
        return order._replace(settings=order.settings | changes)

    def _hear(self, asked: asks.Hear) -> Answer:
        specimen = self._specimen(asked.run)
        if asked.block >= len(specimen.blocks) or asked.steps > len(specimen.blocks[asked.block].steps):
            raise SettingError("This run has no such step.")
        if not len(audio := specimen.speech.audio):
            raise SettingError("This run has no sound.")
        wanted = guess(specimen.blocks, asked.block, asked.steps, audio, specimen.speech.sample_rate)
        return dict(self.bench.hear(specimen, {"": wanted})[""])

    def _save(self, specimen: Specimen, kind: str) -> Answer:
        speech = specimen.speech
        name = "block-diffusion-class.html" if kind == "class" else f"run-{speech.seed}.{kind}"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"run.{kind}")
            if kind in ("html", "class"):
                content = self._class() if kind == "class" else {"run": self._with_guesses(specimen)}
                path.write_text(page(content), encoding="utf-8")
            elif kind == "json":
                speech.trace.save(path)
            else:
                speech.save_figure(path)
            return {"name": name, "base64": base64.b64encode(path.read_bytes()).decode()}

    def _class(self) -> Answer:
        recordings = self._recordings() | {"blocks": self._with_guesses(recorded()["blocks"])}
        return {"recordings": recordings, "lessons": self._lessons()}

    def _with_guesses(self, specimen: Specimen) -> Answer:
        tts = self.bench.at_hand(specimen.order.model)
        if tts is None or not len(specimen.speech.audio):
            return shown(specimen)
        return shown(specimen) | {"guesses": self.bench.hear(specimen, first_guesses(specimen.speech, tts.spec.large))}


def shown(specimen: Specimen) -> Answer:
    about = {"name": specimen.name, "origin": specimen.origin, "redraws": _redraws(specimen)}
    return exhibit(specimen.speech) | about


def _offer(spec: Spec) -> Answer:
    defaults = {name: getattr(spec.defaults, name) for name in COMPARED if name in spec.controls}
    return {"about": f"{spec.about} {spec.restriction}".strip(), "defaults": defaults}


def _chosen(settings: dict[str, Any]) -> dict[str, Any]:
    return {name: settings[name] for name in COMPARED if name in settings}


def _check_length(text: str, most: int, what: str) -> None:
    if len(text) > most:
        raise TextError(f"{what} at most {most:,} characters, and this text has {len(text):,}.")


def _redraws(specimen: Specimen) -> bool:
    """A reopened trace does not say which voice made its codes, and a new seed would design a new voice."""
    return specimen.origin != "reopened" and specimen.order.voice is not None


def _redrawn(specimen: Specimen, block: int) -> Order:
    if not _redraws(specimen) or block >= len(specimen.blocks):
        raise SettingError("This run cannot be redrawn from there.")
    _check_length(specimen.order.text, MOST_COMPARED_CHARACTERS, "A redraw takes")
    return specimen.order._replace(seed=choose_seed(None), adapt=Keeping.blocks(specimen.blocks[:block]))
