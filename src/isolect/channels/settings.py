"""What a channel is built from. Imports no torch, so plans can check it."""

from typing import Annotated, Literal

from pydantic import Field

from isolect.errors import IsolectError
from isolect.settings import Count, Weight, checked

RECIPES = ("robust", "reference")


@checked
class ChannelSettings:
    channel: str = "vq32"
    latent_dim: Count = 64  # M
    codebook_size: Count = 512  # L
    commitment: Weight = 0.25
    decay: Annotated[Weight, Field(lt=1)] = 0.99
    recipe: Literal["robust", "reference"] = "robust"
    beta: Weight = 1.0  # weight of the KL term, averaged over latent values


def check_quantizer(
    dim: int, tokens: int, codebook_size: int, commitment: float, decay: float, recipe: str
) -> None:
    for name, value in [("latent_dim", dim), ("tokens", tokens), ("codebook_size", codebook_size)]:
        if value < 1:
            raise IsolectError(f"{name}={value}: use a whole number, 1 or more.")
    if dim % tokens:
        raise IsolectError(
            f"A latent vector of {dim} values does not split into {tokens} equal tokens. "
            f"Use a number of tokens that divides {dim}, or change latent_dim."
        )
    if not commitment >= 0:
        raise IsolectError(f"commitment={commitment}: use 0 or more.")
    if not 0 <= decay < 1:
        raise IsolectError(f"decay={decay}: use at least 0 and less than 1.")
    if recipe not in RECIPES:
        raise IsolectError(f"recipe={recipe!r}: use one of {', '.join(RECIPES)}.")
