"""The engine's costliest kernels as autograd functions, for the parts of CommNet that a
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


class LSTMStep(torch.autograd.Function):
    """`_lstm`, for matrices."""

    @staticmethod
    def forward(ctx: Any, gates: Tensor, old: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(gates, old)
        ctx.rows = np.arange(len(old))
        hidden, memory = old.new_empty(old.shape), old.new_empty(old.shape)
        # sigmoid(x) = (1 + tanh(x / 2)) / 2
        halved = _packed(gates) * np.repeat(np.array([0.5, 0.5, 0.5, 1], "f4"), old.shape[1])
        ctx.blocks = np.tanh(halved, out=halved).reshape(len(old), 4, old.shape[1])
        kernels.lstm_memory(ctx.blocks, _packed(old), ctx.rows, memory.numpy())
        ctx.squashed = np.tanh(memory.numpy())
        kernels.lstm_hidden(ctx.blocks, ctx.squashed, hidden.numpy())
        return hidden, memory

    @staticmethod
    def backward(ctx: Any, d_hidden: Tensor, d_memory: Tensor) -> tuple[Tensor, ...]:
        gates, old = ctx.saved_tensors
        if torch.is_grad_enabled():  # these gradients are to be differentiated in turn
            return torch.func.vjp(_lstm, gates, old)[1]((d_hidden, d_memory))
        d_gates, d_old = ctx.blocks.copy(), d_memory.numpy().copy()
        kernels.lstm_backward(
            d_gates, ctx.squashed, _packed(old), ctx.rows, _packed(d_hidden), d_old
        )
        return torch.from_numpy(d_gates).flatten(1), torch.from_numpy(d_old)


def _lstm(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    write, keep, show, content = gates.chunk(4, -1)
    memory = keep.sigmoid() * memory + write.sigmoid() * content.tanh()
    return show.sigmoid() * memory.tanh(), memory


def lstm(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden state and memory, from the four gates' inputs side by side."""
    if gates.shape != (*memory.shape[:-1], 4 * memory.shape[-1]) or not fit(gates, memory):
        return _lstm(gates, memory)
    hidden, new = LSTMStep.apply(gates.flatten(0, -2), memory.flatten(0, -2))
    return hidden.view_as(memory), new.view_as(memory)


def product(vectors: Tensor, matrix: Tensor) -> Tensor:
    """vectors @ matrix."""
    if matrix.numel() > LARGEST_PRODUCT or not fit(vectors, matrix):
        return vectors @ matrix
    return Product.apply(vectors.flatten(0, -2), matrix).unflatten(0, vectors.shape[:-1])
