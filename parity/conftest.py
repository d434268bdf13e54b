import dllm_tts.compute.torchaudio  # noqa: F401  (before the makers' packages import it)
