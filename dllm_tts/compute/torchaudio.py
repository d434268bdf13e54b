"""Makes torchaudio importable beside any build of torch. Import it from here, before a library that needs it.

Its wheels on PyPI link against one version of CUDA and fail to load without it, but all that is used here is Python.
"""

import sys
from types import ModuleType

try:
    import torchaudio
except (OSError, RuntimeError):
    _absent = sys.modules["torchaudio._extension"] = ModuleType("torchaudio._extension")
    vars(_absent).update(_IS_TORCHAUDIO_EXT_AVAILABLE=False, fail_if_no_align=lambda function: function)
    import torchaudio

__all__ = ["torchaudio"]
