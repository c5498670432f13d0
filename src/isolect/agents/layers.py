"""The networks, as lists of layers. Both ways of running a network read these lists."""

from typing import NamedTuple

RESIDUAL_WIDTH = 32


class Layer(NamedTuple):
    """y = relu(convolution(x) + bias + skip), each part but the convolution optional."""

    name: str
    inputs: int
    outputs: int
    kernel: int = 1
    stride: int = 1
    transposed: bool = False
    bias: bool = True
    skip: bool = False  # adds the input of the layer before
    relu: bool = True

    @property
    def padding(self) -> int:
        return (self.kernel - 1) // 2

    @property
    def weight_count(self) -> int:
        return self.kernel**2 * self.inputs * self.outputs

    @property
    def bias_count(self) -> int:
        return self.outputs if self.bias else 0

    def output_side(self, side: int) -> int:
        return side * self.stride if self.transposed else side // self.stride


Layers = tuple[Layer, ...]


def _residual_blocks(width: int) -> Layers:
    """Twice x + conv1x1(relu(conv3x3(x))). A ReLU precedes each block and follows the last."""
    return tuple(
        layer
        for block in ("residual1", "residual2")
        for layer in (
            Layer(f"{block}.narrow", width, RESIDUAL_WIDTH, kernel=3, bias=False),
            Layer(f"{block}.widen", RESIDUAL_WIDTH, width, bias=False, skip=True),
        )
    )


def image_speaker(colours: int, width: int, latent_dim: int) -> Layers:
    return (
        Layer("down1", colours, width // 2, kernel=4, stride=2),
        Layer("down2", width // 2, width, kernel=4, stride=2),
        Layer("mix", width, width, kernel=3),
        *_residual_blocks(width),
        Layer("latent", width, latent_dim, relu=False),
    )


def image_listener(latent_dim: int, width: int, colours: int) -> Layers:
    return (
        Layer("mix", latent_dim, width, kernel=3),
        *_residual_blocks(width),
        Layer("up1", width, width // 2, kernel=4, stride=2, transposed=True),
        Layer("up2", width // 2, colours, kernel=4, stride=2, transposed=True, relu=False),
    )


def perceptron(inputs: int, width: int, outputs: int) -> Layers:
    """Either half of an agent for tables."""
    hidden = 4 * width
    return (
        Layer("hidden1", inputs, hidden),
        Layer("hidden2", hidden, hidden),
        Layer("output", hidden, outputs, relu=False),
    )
