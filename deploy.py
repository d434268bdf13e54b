"""Publishes the studio as a Hugging Face Space. Log in first, with `hf auth login`."""

from pathlib import Path
from typing import Annotated

import typer
from huggingface_hub import HfApi, SpaceHardware

# Named one by one, so that recordings and results lying in the folder stay private.
FILES = ["app.py", "requirements.txt", "README.md", "LICENSE", "assets/*", "docs/*.md", "dllm_tts/*"]


def deploy(
    space: Annotated[str, typer.Argument(help="your-name/the-space")],
    hardware: Annotated[
        SpaceHardware, typer.Option(help="For a new Space; zero-a10g is ZeroGPU.")
    ] = SpaceHardware.ZERO_A10G,
) -> None:
    hub = HfApi()
    made = hub.create_repo(space, repo_type="space", space_sdk="gradio", space_hardware=hardware, exist_ok=True)
    hub.upload_folder(
        repo_id=made.repo_id,
        repo_type="space",
        folder_path=Path(__file__).parent,
        allow_patterns=FILES,
        ignore_patterns="*.pyc",
        delete_patterns="dllm_tts/*",
        commit_message="Deploy DLLM-TTS Studio",
    )
    typer.echo(made)


if __name__ == "__main__":
    typer.run(deploy)
