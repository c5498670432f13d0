"""`paper`: the paper's convolutional network for images, and a perceptron for table rows."""

from collections import OrderedDict
from typing import Any

import torch
from torch import nn

from isolect.agents.layers import Residual, Shift

RESIDUAL_WIDTH = 32


def image_encoder(colours: int, width: int, latent_dim: int) -> dict[str, nn.Module]:
    return {
        "down1": nn.Conv2d(colours, width // 2, 4, stride=2, padding=1),
        "down1_relu": nn.ReLU(),
        "down2": nn.Conv2d(width // 2, width, 4, stride=2, padding=1),
        "down2_relu": nn.ReLU(),
        "mix": nn.Conv2d(width, width, 3, padding=1),
        **residual_blocks(width),
        "latent": nn.Conv2d(width, latent_dim, 1),
    }


def image_decoder(latent_dim: int, width: int, colours: int) -> dict[str, nn.Module]:
    return {
        "mix": nn.Conv2d(latent_dim, width, 3, padding=1),
        **residual_blocks(width),
        "up1": nn.ConvTranspose2d(width, width // 2, 4, stride=2, padding=1),
        "up1_relu": nn.ReLU(),
        "up2": nn.ConvTranspose2d(width // 2, colours, 4, stride=2, padding=1),
    }


def residual_blocks(width: int) -> dict[str, nn.Module]:
    def block() -> Residual:
        narrow = nn.Conv2d(width, RESIDUAL_WIDTH, 3, padding=1, bias=False)
        widen = nn.Conv2d(RESIDUAL_WIDTH, width, 1, bias=False)
        return Residual(OrderedDict(narrow=narrow, relu=nn.ReLU(), widen=widen))

    return {
        "mix_relu": nn.ReLU(),
        "residual1": block(),
        "residual1_relu": nn.ReLU(),
        "residual2": block(),
        "residual2_relu": nn.ReLU(),
    }


def perceptron(inputs: int, width: int, outputs: int) -> dict[str, nn.Module]:
    return {
        "hidden1": nn.Linear(inputs, 4 * width),
        "hidden1_relu": nn.ReLU(),
        "hidden2": nn.Linear(4 * width, 4 * width),
        "hidden2_relu": nn.ReLU(),
        "output": nn.Linear(4 * width, outputs),
    }


def build(sample_shape: tuple[int, ...], settings: Any) -> tuple[nn.Module, nn.Module]:
    """Samples are centred on zero, and padded: sides to a multiple of 4, columns to one of 16."""
    is_table, features = len(sample_shape) == 1, sample_shape[-1]
    if is_table:
        padding = [0, -features % 16]
        features += padding[1]
    else:
        padding = [0, -sample_shape[1] % 4, 0, -sample_shape[0] % 4]
    encoder, decoder = (perceptron, perceptron) if is_table else (image_encoder, image_decoder)
    zeros: Any = nn.ZeroPad1d if is_table else nn.ZeroPad2d
    pad = {"pad": zeros(padding)} if any(padding) else {}
    crop = {"crop": zeros([-side for side in padding])} if any(padding) else {}

    encoding = encoder(features, settings.width, settings.latent_dim)
    # A seed of its own, so that a channel that changes the encoder's size leaves these weights.
    torch.default_generator.manual_seed(torch.initial_seed() + 1)
    decoding = decoder(settings.latent_dim, settings.width, features)
    return (
        nn.Sequential(OrderedDict(centre=Shift(-0.5), **pad, **encoding)),
        nn.Sequential(OrderedDict(**decoding, **crop, uncentre=Shift(0.5))),
    )
