"""Times eight callers together against the same requests in turn, and a short request beside a chapter."""

import argparse
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import dllm_tts
from benchmarks.common import machine
from dllm_tts.voices import examples

CALLERS = 8
REQUESTS = [
    "The last train had already gone, so we shared a taxi with two strangers and a cello.",
    "Most of the garden is in shade by four o'clock.",
    "Before you paint the ceiling, move the furniture into the hall and cover the floor with old sheets.",
    "My uncle kept bees for thirty years and was stung only twice.",
    "The museum opens late on Thursdays, when the upper galleries are almost empty.",
    "A thin layer of ice had formed on the pond, and the ducks stood about on it looking puzzled.",
    "Could you send me the figures before the meeting?",
    "They argued about the route all through breakfast and then took the one they always take.",
    "Stir the sauce gently until it thickens, then take it off the heat.",
    "Nothing in the report explains why the bridge was closed for so long.",
    "By the time the fog lifted, the fishing boats were already on their way home with the morning's catch.",
    "The children built a dam across the stream.",
    "Her first novel was turned down by eleven publishers before a small press in the north took a chance on it.",
    "We heard the band long before we saw it come round the corner.",
    "Check that the gate is shut, or the goats will be in the cabbages again.",
    "It is a long climb to the top, but on a clear day you can see three counties and the sea.",
]


def timed(work: Callable[[], list[dllm_tts.Speech]]) -> float:
    """Seconds of speech made in a second."""
    start = time.perf_counter()
    return sum(speech.duration_s for speech in work()) / (time.perf_counter() - start)


def throughputs(tts: dllm_tts.TTS, rounds: int) -> tuple[float, float]:
    """In turn and together. The two alternate, so that a change in the machine's load falls on both."""
    voices = [tts.voice(name) for name in examples()]

    def speak(index: int) -> dllm_tts.Speech:
        return tts.speak(REQUESTS[index % len(REQUESTS)], voices[index % len(voices)], seed=index)

    indices = range(2 * len(REQUESTS))
    with ThreadPoolExecutor(CALLERS) as pool:
        pairs = [
            (timed(lambda: list(map(speak, indices))), timed(lambda: list(pool.map(speak, indices))))
            for _ in range(rounds)
        ]
    in_turn, together = map(statistics.median, zip(*pairs, strict=True))
    return in_turn, together


def short_waits(tts: dllm_tts.TTS, voice: dllm_tts.Voice) -> tuple[float, float]:
    """Median seconds to a short request's first audio, and to its end."""
    waits = []
    for seed in range(15):
        time.sleep(0.02)
        start = time.perf_counter()
        events = tts.stream("Is the kettle on?", voice, seed=seed)
        moments = [time.perf_counter() - start for event in events if isinstance(event, dllm_tts.Audio)]
        waits.append((moments[0], moments[-1]))
    first_s, whole_s = map(statistics.median, zip(*waits, strict=True))
    return first_s, whole_s


def beside_a_chapter(tts: dllm_tts.TTS, voice: dllm_tts.Voice) -> tuple[float, float]:
    begun, done = threading.Event(), threading.Event()

    def read() -> None:
        for _ in tts.stream(" ".join(REQUESTS * 50), voice, seed=0):
            begun.set()
            if done.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        chapter = pool.submit(read)
        try:
            begun.wait(60)
            return short_waits(tts, voice)
        finally:
            done.set()
            chapter.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options, tts = parser.parse_args(), dllm_tts.load("mini")
    tts.warm()
    in_turn, together = throughputs(tts, options.rounds)
    print(f"{machine()}; mini, median of {options.rounds}\n")
    print("| Requests | Seconds of speech a second | Against in turn |\n|---|---|---|")
    print(f"| In turn | {in_turn:.1f} | |\n| {CALLERS} callers together | {together:.1f} | {together / in_turn:.2f}× |")
    print("\n| A short request | First audio | Whole |\n|---|---|---|")
    voice = tts.voice("alder")
    for name, measure in (("Alone", short_waits), ("Beside a chapter", beside_a_chapter)):
        first_s, whole_s = measure(tts, voice)
        print(f"| {name} | {first_s * 1000:.0f} ms | {whole_s * 1000:.0f} ms |")


if __name__ == "__main__":
    main()
