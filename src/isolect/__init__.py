"""Can agents that learned apart understand each other?

Names load on first use, so that planning a workflow does not import torch.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Agent": "agents.agent",
    "Channel": "channels.base",
    "CommNet": "commnet.model",
    "IsolectError": "errors",
    "Transmission": "channels.base",
    "Message": "agents.message",
    "MultiTokenQuantizer": "channels.quantizer",
    "commnet_settings": "commnet.presets",
    "cross_validate": "evaluation.pairs",
    "handshake": "evaluation.handshake.api",
    "relative_listener": "evaluation.handshake.relative",
    "Translator": "evaluation.handshake.translator",
    "load_translator": "evaluation.handshake.translator",
    "code_entropy": "evaluation.metrics",
    "lewis_game": "evaluation.metrics",
    "perplexity": "evaluation.metrics",
    "psnr": "evaluation.metrics",
    "topographic_similarity": "evaluation.metrics",
    "load_agent": "agents.checkpoints",
    "load_dataset": "data.named",
    "load_population": "agents.checkpoints",
    "overlap_partition": "data.partition",
    "read_dataset": "data.own.reader",
    "register_channel": "channels.registry",
    "scale_table": "data.scaling",
    "save_agent": "agents.checkpoints",
    "train_commnet": "commnet.trainer",
    "train_isolated": "training.api",
    "train_together": "training.api",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'isolect' has no attribute {name!r}")
    return getattr(import_module(f"isolect.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
