"""Progress on long stages."""

from typing import Any

from tqdm import tqdm


def progress_bar(stage: str, total: int, shown: bool) -> "tqdm[Any]":
    """A bar on standard error. It appears only once its stage has run for a few seconds."""
    return tqdm(desc=stage, total=total, disable=not shown, delay=3, mininterval=2, leave=False)
