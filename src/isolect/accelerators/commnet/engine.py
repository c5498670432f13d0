"""Play a batch of episodes, then differentiate it from what playing left behind."""

import ast
import inspect
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch
from numpy import ndarray

from isolect.accelerators.commnet import kernels
from isolect.accelerators.commnet.cells import CELLS, Pass
from isolect.accelerators.commnet.products import multiply
from isolect.commnet import model
from isolect.commnet.model import CommNet
from isolect.commnet.rollout import Rollout
from isolect.commnet.settings import RunSettings
from isolect.commnet.tasks.base import Environment

# `model_checksum()` when the engine last passed its tests against the model.
CHECKSUM = 583943855

# Given the gradients of the states, of the symbols' log probabilities and of the channel's loss,
# adds to the first half of the states' what came back through the second.
Backward = Callable[[ndarray, ndarray, float], None]


@dataclass
class Step:
    slots: ndarray  # of each row
    features: ndarray
    heads: ndarray = field(init=False)
    links: dict[int, Backward] = field(default_factory=dict)


def model_checksum() -> int:
    """Of the code in model.py, less comments, docstrings and the texts of errors."""
    tree = ast.parse(inspect.getsource(model))
    for node in ast.walk(tree):
        if isinstance(node, ast.Raise):
            node.exc = None
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = 0
    return zlib.crc32(ast.unparse(tree).encode())


def fits(net: CommNet, env: Environment) -> bool:
    """Whether the engine computes what `net` would: not if its code was edited or patched."""
    functions = [*filter(callable, vars(CommNet).values()), model.mean_of_others, model.audible]
    files = {getattr(getattr(f, "__code__", None), "co_filename", None) for f in functions}
    stock = type(net) is CommNet and files == {model.__file__} and model_checksum() == CHECKSUM
    listed = env.features.dtype.kind == "i" and env.allowed is None and env.hearing is None
    return stock and listed and not (net.recurrent and net.passes > 1)


class Engine(Rollout):
    """A `Rollout` of the stock model with one row per slot that acts. It makes the same draws."""

    net: CommNet

    def __init__(self, net: CommNet, env: Environment, settings: RunSettings):
        super().__init__(net, env, settings)
        self.cell = CELLS[net.settings.module](net.settings)
        self.weights = {name: p.detach().numpy() for name, p in net.named_parameters(recurse=False)}
        self.rows = np.full(env.alive.size, -1)  # of each slot
        self.start = Pass(net, len(self.rows))
        self.tape = [
            [Pass(net, len(self.rows)) for _ in range(net.passes)] for _ in range(env.horizon)
        ]
        self.steps: list[Step] = []

    def _before(self, time: int, index: int) -> Pass:
        if index:
            return self.tape[time][index - 1]
        return self.tape[time - 1][0] if time and self.net.recurrent else self.start

    def choose(self, time: int, rng: np.random.Generator) -> None:
        net, env, weights, rows = self.net, self.env, self.weights, self.rows
        if not time:
            self.steps, rows[:] = [], -1
        first, alive, running = self.tape[time][0], env.alive.ravel(), self.acting()
        fresh = env.joined.ravel() if self.skips_idle else np.zeros_like(alive)
        slots = np.empty_like(rows)
        count = kernels.pack(running, fresh, rows, slots, first.before, self._before(time, 0).after)
        step = Step(slots[:count], env.features.reshape(len(rows), -1).take(slots[:count], 0))
        speakers = np.where(alive, rows, -1).reshape(env.alive.shape)
        neighbours = None if (reach := self.settings.reach) is None else env.neighbours(reach)

        for index, now in enumerate(self.tape[time]):
            now.count, last = count, self._before(time, index)
            mix, bias, sees = net.schedule[index]
            if index or net.recurrent:
                last.states.take(now.before[:count], 0, now.inputs[:count], "wrap")
                multiply(now.inputs[:count], weights["mix"][mix], now.gates[:count], False)
            else:
                now.gates[:count] = 0
            features = step.features if sees else step.features[:, :0].copy()
            add_input = partial(kernels.embed, features, weights["encoder"], weights["bias"][bias])
            self.cell.forward(now, last, add_input)
            if net.speaks_after(index):
                step.links[index] = exchange(net, now.states[:count], speakers, neighbours)

        step.heads = weights["decoder_bias"][None].repeat(count, 0)
        multiply(self.hidden(time), weights["decoder"], step.heads, True)
        choices = (self.actions[time].ravel(), self.baselines[time].ravel())
        kernels.sample(step.heads, step.slots, rng.random(count), *choices)
        self.steps.append(step)

    def hidden(self, time: int) -> ndarray:
        """The rows of h at the end of a step."""
        now = self.tape[time][-1]
        return now.states[: now.count, : self.net.settings.hidden]

    def backward(
        self, d_log_prob: ndarray, d_baseline: ndarray, d_entropy: ndarray, d_channel: float
    ) -> None:
        """Uses up the tape."""
        net, weights = self.net, self.weights
        for parameter in net.parameters():
            parameter.grad = torch.zeros_like(parameter)
        grads = {name: getattr(net, name).grad.numpy() for name in weights}
        unmix = np.ascontiguousarray(weights["mix"].transpose(0, 2, 1))
        undecode = np.ascontiguousarray(weights["decoder"].T)
        ones = np.ones((1, self.env.alive.size), np.float32)
        # What the pass after sends back. The last row stays zero, for rows with no successor.
        d_inputs, d_memory = np.zeros_like(self.start.states), np.zeros_like(self.start.memory)

        for time, step in reversed(list(enumerate(self.steps))):
            count = len(step.slots)
            per_slot = (self.actions, d_log_prob, d_baseline, d_entropy)
            kernels.heads_backward(step.heads, step.slots, *(x[time].ravel() for x in per_slot))
            multiply(self.hidden(time).T, step.heads, grads["decoder"], True)
            multiply(ones[:, :count], step.heads, grads["decoder_bias"][None], True)
            for index, now in reversed(list(enumerate(self.tape[time]))):
                decoded = index == net.passes - 1
                if decoded and not (net.recurrent and time + 1 < len(self.steps)):
                    now.after[:count] = -1
                d_states = d_inputs.take(now.after[:count], 0)
                d_carried = d_memory.take(now.after[:count], 0)
                if index in step.links:
                    step.links[index](d_states, d_log_prob[time], d_channel)
                d_hidden = np.ascontiguousarray(d_states[:, : net.settings.hidden])
                if decoded:
                    multiply(step.heads, undecode, d_hidden, True)

                mix, bias, sees = net.schedule[index]
                features = step.features if sees else step.features[:, :0].copy()
                take = partial(
                    kernels.embed_backward, features, grads["encoder"], grads["bias"][bias]
                )
                self.cell.backward(now, self._before(time, index), d_hidden, d_carried, take)
                if index or net.recurrent:
                    multiply(now.inputs[:count].T, now.gates[:count], grads["mix"][mix], True)
                    multiply(now.gates[:count], unmix[mix], d_inputs[:count], False)
                    d_memory[:count] = d_carried


def exchange(
    net: CommNet, states: ndarray, speakers: ndarray, neighbours: ndarray | None
) -> Backward:
    """Fill in what each row of [h, c] hears. `speakers` is each live slot's row, or -1."""
    width = net.settings.hidden
    states[:, width:] = 0
    if net.settings.controller == "commnet" and net.channel is None and neighbours is None:
        kernels.add_mean_of_others(states.reshape(-1, 2, width), speakers, 0, 1)
        return lambda d_states, *_: kernels.add_mean_of_others(
            d_states.reshape(-1, 2, width), speakers, 1, 0
        )

    # Every other link is the module's own code under autograd, so any channel will do.
    live = speakers >= 0
    rows, alive = speakers[live], torch.from_numpy(live)
    slots = np.zeros((*live.shape, width), np.float32)
    slots[live] = states[rows, :width]
    hidden = torch.from_numpy(slots).requires_grad_()
    speech = net.speak(hidden, alive)
    near = None if neighbours is None else torch.from_numpy(neighbours)
    heard = net.hear(speech.vectors, hidden, alive, near)
    states[rows, width:] = heard.detach().numpy()[live]

    def backward(d_states: ndarray, d_log_prob: ndarray, d_loss: float) -> None:
        d_heard = np.zeros(heard.shape, np.float32)
        d_heard[live] = d_states[rows, width:]
        given = [(heard, d_heard), (speech.log_prob, d_log_prob), (speech.loss, d_loss)]
        used = [(value, torch.as_tensor(d)) for value, d in given if value.requires_grad]
        if used:
            torch.autograd.backward([value for value, _ in used], [d for _, d in used])
        if hidden.grad is not None:
            d_states[rows, :width] += hidden.grad.numpy()[live]

    return backward
