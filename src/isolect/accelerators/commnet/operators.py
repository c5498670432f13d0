"""The engine's two costliest kernels as autograd functions, for the parts of CommNet that a
changed model inherits."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from isolect.accelerators.commnet import kernels
from isolect.accelerators.commnet.products import multiply

LARGEST_PRODUCT = 2**17  # entries of the matrix; `multiply` needs it to stay in the cache
_wanted = ContextVar("wanted", default=False)


@contextmanager
def enabled() -> Iterator[None]:
    """Outside this, as in a user's own loop, CommNet runs on torch alone."""
    token = _wanted.set(True)
    try:
        yield
    finally:
        _wanted.reset(token)


def fit(*tensors: Tensor) -> bool:
    if torch.compiler.is_compiling() or torch.is_autocast_enabled("cpu"):
        return False
    return _wanted.get() and all(t.is_cpu and t.dtype == torch.float32 for t in tensors)


def _packed(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class Product(torch.autograd.Function):
    """a @ b, for matrices."""

    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        out = a.new_empty((len(a), b.shape[1]))
        multiply(a.detach().numpy(), _packed(b), out.numpy(), False)
        return out

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ctx.saved_tensors
        return Product.apply(d_out, b.T), Product.apply(a.T, d_out)


class SumOfRows(torch.autograd.Function):
    """For each row of `features`, the sum of the table's rows that it lists. -1 lists none."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, table: Tensor) -> Tensor:
        if _packed(features).max(initial=-1) >= len(table):  # the kernel would read past the table
            raise IndexError(f"Features must be below {len(table)}.")
        ctx.features, ctx.shape = _packed(features.int()), table.shape
        out, ones = table.new_zeros((len(features), table.shape[1])), np.ones(table.shape[1], "f4")
        kernels.embed(ctx.features, _packed(table), 0 * ones, out.numpy(), ones)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[None, Tensor]:
        d_table, d_bias = d_out.new_zeros(ctx.shape), np.zeros(ctx.shape[1], "f4")
        kernels.embed_backward(ctx.features, d_table.numpy(), d_bias, _packed(d_out))
        return None, d_table


def product(vectors: Tensor, matrix: Tensor) -> Tensor:
    """vectors @ matrix."""
    if matrix.numel() > LARGEST_PRODUCT or not fit(vectors, matrix):
        return vectors @ matrix
    return Product.apply(vectors.flatten(0, -2), matrix).unflatten(0, vectors.shape[:-1])
