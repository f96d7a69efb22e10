"""Downloads checkpoints from Hugging Face."""

from pathlib import Path

from tools.models.errors import ModelError


def download(repository: str, revision: str, files: list[str]) -> Path:
    # Imported here because it is slow to load and generated models do not need it.
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
    except Exception as error:  # The hub's errors have no common base.
        raise ModelError(f"could not download {repository}: {error}") from error
