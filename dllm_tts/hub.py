"""Fetches a model's files from the Hugging Face Hub into its cache."""

import errno
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, snapshot_download, try_to_load_from_cache
from huggingface_hub.utils import tqdm

from dllm_tts.errors import ModelError

ID = r"\w[\w.-]*/\w[\w.-]*"
_CHECKPOINT = [
    "config.json",
    "tokenizer.json",
    "lexicon.*",
    *(f"{x}.safetensors" for x in ("model", "codec", "speller")),
]
Progress = Callable[[str, int, int], None]  # a file's name, its bytes so far and its bytes in all


def pinned(repository: str, revision: str, files: Sequence[str], progress: Progress | None) -> Path:
    """The folder that holds `files`. Once they are cached, nothing is asked of the network."""
    with _plainly(f"{repository} could not be downloaded from the Hugging Face Hub"):
        for name in files:
            path = try_to_load_from_cache(repository, name, revision=revision)
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision, tqdm_class=_bar(name, progress))
    return Path(str(path)).parents[name.count("/")]


def latest(repository: str) -> Path:
    with _plainly(f"“{repository}” is not a folder, and the Hub did not supply it"):
        return Path(snapshot_download(repository, allow_patterns=_CHECKPOINT))


@contextmanager
def _plainly(failure: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the Hub's client and its HTTP library share no base class
        full = getattr(error, "errno", None) == errno.ENOSPC
        raise ModelError(f"{failure}{', because the disk is full' * full}; “mini” works offline.") from error


def _bar(name: str, progress: Progress | None) -> Any:
    """The Hub's own bar on a terminal, which also tells `progress`."""

    class Bar(tqdm):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            self.received, self.expected = options.get("initial", 0), options.get("total") or 0

        def update(self, n: float | None = 1) -> Any:
            self.received += int(n or 0)
            if progress is not None:
                progress(name, self.received, self.expected)
            return super().update(n)

    return Bar
