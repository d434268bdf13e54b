"""A real studio in this process, so that a test can see inside it."""

import time
from contextlib import contextmanager
from functools import cache

import pytest
from openai import OpenAI

from dllm_tts.studio import server
from dllm_tts.studio.access import LOOPBACK
from dllm_tts.studio.housekeeping import HOUSEKEEPER
from dllm_tts.studio.shelf import Shelf

LONG_TEXT = "The tide came in over the flats, and the boats began to lift. " * 66


@cache
def shelf():
    return Shelf("mini", "cpu")


@contextmanager
def serving(access, folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRADIO_TEMP_DIR", str(folder / "files"))
        patch.setenv("DLLM_TTS_HOME", str(folder / "home"))
        patch.setattr(HOUSEKEEPER, "folder", folder / "files")
        patch.setattr(HOUSEKEEPER, "page", None)
        page = server.serve(shelf(), access, LOOPBACK, None, wait=False)
        try:
            yield page.local_url.rstrip("/")
        finally:
            page.close(verbose=False)


def openai(url, key="unused"):
    return OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
