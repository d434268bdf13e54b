"""ONNX Runtime without its telemetry, which it would send to Microsoft. Import it from here, before any other user."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is read once, when the library starts

import onnxruntime  # noqa: E402

__all__ = ["onnxruntime"]
