"""What a channel is built from. Imports no torch, so plans can check it."""

from typing import Annotated, Literal, get_args

from pydantic import Field

from isolect.settings import Count, Weight, checked

Recipe = Literal["robust", "reference"]
RECIPES = get_args(Recipe)


@checked
class ChannelSettings:
    channel: str = "vq32"
    latent_dim: Count = 64  # M
    codebook_size: Count = 512  # L
    commitment: Weight = 0.25
    decay: Annotated[Weight, Field(lt=1)] = 0.99
    recipe: Recipe = "robust"
    beta: Weight = 1.0  # weight of the KL term, averaged over latent values
