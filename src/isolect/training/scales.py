"""The three scales' training settings."""

from typing import Any

from isolect.errors import IsolectError
from isolect.training.settings import TrainingSettings

SCALES: dict[str, dict[str, Any]] = {
    "smoke": {"width": 32, "batch_size": 16, "steps": 12},
    "laptop": {"width": 32, "batch_size": 32, "steps": 300},
    "paper": {
        "width": 128,
        "batch_size": 256,
        "steps": 2000,
        "recipe": "reference",
        "compile": True,
    },
}


def settings_at(scale: str, **changes: Any) -> TrainingSettings:
    """The scale's settings, with `changes` applied."""
    if scale not in SCALES:
        raise IsolectError(f"Unknown scale {scale!r}. Use one of {', '.join(SCALES)}.")
    return TrainingSettings(**{**SCALES[scale], **changes})
