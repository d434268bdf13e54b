"""Records the runs that the lab opens on: `python -m recipes.lab.record`. The lab shows their timings."""

import dllm_tts
from dllm_tts.lab.experiments import PRESETS, preset
from dllm_tts.lab.recordings import FOLDER, SEED, TEXT, VOICE

REPEATS = 5


def main() -> None:
    tts = dllm_tts.load("mini")
    voice = tts.voice(VOICE)
    (FOLDER / "revision.txt").write_text(tts.revision)
    for name in PRESETS:
        runs = [tts.speak(TEXT, voice, seed=SEED, **preset(name, tts.spec, 1)) for _ in range(REPEATS)]
        median = sorted(runs, key=lambda speech: speech.trace.totals.elapsed_s)[REPEATS // 2]
        median.trace.save(FOLDER / f"{name}.json")
        median.save(FOLDER / f"{name}.flac")
        print(name, median.trace.totals)


if __name__ == "__main__":
    main()
