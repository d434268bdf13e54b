"""Who can reach a studio, and so what it may show them."""

import hmac
import os
from dataclasses import dataclass, field
from ipaddress import ip_address

from dllm_tts.errors import SettingError
from dllm_tts.library import Library

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Access:
    shared: bool = False  # people other than its owner can reach it
    key: str | None = field(default=None, repr=False)

    @classmethod
    def of(cls, host: str, key: str | None = None) -> "Access":
        """For a server that listens at `host`. The key defaults to DLLM_TTS_KEY."""
        key = os.environ.get("DLLM_TTS_KEY") if key is None else key
        # An empty key is most often a variable that was not set, and must not leave the server open.
        if key is not None and not ((key := key.strip()) and key.isascii() and key.isprintable()):
            raise SettingError("The key must be printable ASCII, and cannot be empty.")
        told = switched_on("DLLM_TTS_SHARED") or switched_on("GRADIO_SHARE") or "SPACE_ID" in os.environ
        return cls(told or not is_loopback(host), key)

    def admits(self, offered: str) -> bool:
        return self.key is None or hmac.compare_digest(offered.strip().encode(errors="replace"), self.key.encode())

    def page_library(self) -> Library:
        """For one visitor to the page: on a shared server, a new and empty one in memory."""
        return Library(None) if self.shared else Library.default()

    def api_library(self) -> Library:
        """The owner's saved voices, unless anyone at all could ask for them."""
        return Library(None) if self.shared and self.key is None else Library.default()


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def switched_on(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() not in ("", "0", "false", "no", "off")
