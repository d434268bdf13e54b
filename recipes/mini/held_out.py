"""Writes `clean.lst`, `noisy.lst` and `mixed.lst` under `held_out/`, from speakers that training never saw."""

import numpy as np
import soundfile

from recipes.mini.common import HELD_OUT, WORK

PAIRS_A_SPEAKER = 3


def _with_noise(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    """Pink noise and mains hum, together 10 to 20 dB below the clip."""
    spectrum = np.fft.rfft(rng.normal(size=len(samples)))
    pink = np.fft.irfft(spectrum / np.sqrt(np.fft.rfftfreq(len(samples), 1 / rate) + 40), len(samples))
    hum = sum(np.sin(2 * np.pi * 50 * n * np.arange(len(samples)) / rate) / n for n in (1, 2, 3))
    noise = pink / pink.std() + 0.5 * hum
    return samples + noise / noise.std() * samples.std() * 10 ** (-rng.uniform(10, 20) / 20)


def main() -> None:
    rng, folder = np.random.default_rng(0), WORK / "held_out"
    lists: dict[str, list[str]] = {"clean": [], "noisy": []}
    for speaker in sorted(HELD_OUT):
        listing = max((WORK / "raw").rglob(f"{speaker}-*.trans.txt"), key=lambda path: path.stat().st_size)
        texts = dict(line.split(" ", 1) for line in listing.read_text().splitlines())
        seconds = {name: soundfile.info(listing.with_name(f"{name}.flac")).duration for name in texts}
        prompts = sorted(texts, key=lambda name: abs(seconds[name] - 3.8))[:PAIRS_A_SPEAKER]
        targets = sorted(texts.keys() - prompts, key=lambda name: (abs(seconds[name] - 6), name))
        for prompt, target in zip(prompts, targets, strict=False):
            samples, rate = soundfile.read(listing.with_name(f"{prompt}.flac"))
            for kind, sound in (("clean", samples), ("noisy", _with_noise(samples, rate, rng))):
                (folder / kind).mkdir(parents=True, exist_ok=True)
                soundfile.write(folder / kind / f"{prompt}.flac", sound.clip(-1, 1), rate)
                transcript = texts[prompt].capitalize() if kind == "clean" else ""
                fields = target, transcript, f"{kind}/{prompt}.flac", texts[target].capitalize() + "."
                lists[kind].append("|".join([*fields, str(listing.with_name(f"{target}.flac").resolve())]))
    lists["mixed"] = lists["clean"].copy()
    lists["mixed"][::PAIRS_A_SPEAKER] = lists["noisy"][::PAIRS_A_SPEAKER]
    for kind, rows in lists.items():
        (folder / f"{kind}.lst").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main()
