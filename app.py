"""The studio, for `python app.py` and Hugging Face Spaces."""

from dllm_tts.cli import main

if __name__ == "__main__":
    main(["studio"])
