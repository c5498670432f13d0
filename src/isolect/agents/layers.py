"""Two layers that torch lacks."""

from torch import Tensor, nn


class Residual(nn.Sequential):
    """Adds its input to what its layers make of it."""

    def forward(self, values: Tensor) -> Tensor:
        return values + super().forward(values)


class Shift(nn.Module):
    def __init__(self, by: float) -> None:
        super().__init__()
        self.by = by

    def forward(self, values: Tensor) -> Tensor:
        return values + self.by

    def extra_repr(self) -> str:
        return str(self.by)
