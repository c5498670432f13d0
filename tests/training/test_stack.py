"""Stacks on the CPU. tests/devices has what needs a second device or the compiler."""

import weakref

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

import isolect
from isolect import IsolectError
from isolect.accelerators.gpu import memory
from isolect.accelerators.gpu.stack import Stack
from isolect.training.preparation import prepare_trainers
from isolect.training.settings import settings_at
from isolect.training.trainer import Trainer

A, B, C = np.arange(0, 40), np.arange(40, 80), np.arange(80, 100)
QUICK = {"steps": 4, "precision": "float32", "codebook_size": 32}


def train(samples, sets, channel="vq4", **changes):
    return isolect.train_isolated(samples, sets, channel, "smoke", **QUICK | changes)


def assert_alike(agents, others):
    """To a hundredth of one Adam step, on average: Adam magnifies a tiny gradient's rounding."""
    for agent, other in zip(agents, others, strict=True):
        for (name, one), two in zip(
            agent.state_dict().items(), other.state_dict().values(), strict=True
        ):
            assert (one - two).abs().sum() <= 1e-5 * one.numel() + 1e-3 * two.abs().sum(), name


class Centring(isolect.Channel):
    """Has weights, replaces a buffer and draws twice."""

    stackable = True

    def __init__(self, settings):
        super().__init__(settings.latent_dim)
        self.mix = nn.Linear(self.dim, self.dim)
        self.register_buffer("centre", torch.zeros(self.dim))

    def forward(self, latents):
        if self.training:
            self.centre = (self.centre + latents.detach().mean(dim=(0, 1, 2))) / 2
            for _ in range(2):
                latents = latents + 0.1 * torch.rand(latents.shape, generator=self.generator)
        return isolect.Transmission(self.mix(latents - self.centre), None, latents.new_zeros(()))


class Peeking(Centring):
    def forward(self, latents):
        return super().forward(latents / latents.abs().max().item())


class Overpromising(Peeking):
    stackable = True


isolect.register_channel("centring", Centring)
isolect.register_channel("peeking", Peeking)
isolect.register_channel("overpromising", Overpromising)


@pytest.mark.parametrize(
    ("channel", "changes"),
    [
        ("ae", {}),
        ("vae", {}),
        ("vq1", {"steps": 8, "decay": 0.5}),  # long enough to restart dead codes
        ("vq32", {"recipe": "reference"}),
        ("hybrid_vae_vq2", {}),
        ("masked_vq2", {"recipe": "reference"}),
        ("centring", {}),
    ],
)
def test_a_stack_trains_each_agent_as_it_would_train_alone(digits, channel, changes):
    alone = train(digits[0], [A, B, C], channel, **changes)
    assert_alike(train(digits[0], [A, B, C], channel, agents_at_once=3, **changes), alone)


@settings(max_examples=10)
@given(
    shape=st.lists(st.integers(1, 9), min_size=1, max_size=2)
    | st.tuples(st.integers(1, 9), st.integers(1, 9), st.integers(1, 4)),
    agents=st.integers(1, 5),
    agents_at_once=st.integers(2, 4),
    width=st.sampled_from([6, 32]),
)
def test_stacks_take_samples_of_any_shape_and_keep_the_order(shape, agents, agents_at_once, width):
    samples = np.random.default_rng(0).integers(256, size=(50, *shape), dtype=np.uint8)
    sets, changes = np.arange(10 * agents).reshape(agents, 10), {"width": width, "steps": 2}
    stacked = train(samples, sets, "ae", agents_at_once=agents_at_once, **changes)
    assert_alike(stacked, train(samples, sets, "ae", **changes))


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_not_a_bit_of_an_agent_depends_on_what_its_neighbours_see(digits, precision):
    changes = {"channel": "hybrid_vae_vq2", "agents_at_once": 3, "precision": precision}
    other = digits[0].copy()
    other[A], other[C] = 255 - other[A], other[C] // 9
    first, second = (train(samples, [A, B, C], **changes) for samples in (digits[0], other))
    torch.testing.assert_close(first[1].state_dict(), second[1].state_dict(), rtol=0, atol=0)
    assert first[0].fingerprint != second[0].fingerprint


def test_the_callers_autocast_does_not_reach_a_stack(digits):
    with torch.autocast("cpu", torch.bfloat16):
        found = train(digits[0], [A, B], "ae", agents_at_once=2)
    assert found[0].fingerprint == train(digits[0], [A, B], "ae", agents_at_once=2)[0].fingerprint


def trainers(samples, agents, scale="smoke", **changes):
    sets = [range(number, number + 20) for number in range(agents)]
    return prepare_trainers(samples, sets, settings_at(scale, **changes), seed=0)


def test_the_part_of_a_step_that_is_compiled_changes_no_argument(digits):
    (stack,) = trainers(digits[0], 2, channel="vq2", agents_at_once=2)
    stack.start()
    arguments = stack.next_arguments()
    before = tree_map(torch.clone, arguments)
    moved = stack.differentiate(*arguments).buffers
    torch.testing.assert_close(arguments, before, rtol=0, atol=0)
    assert not torch.equal(moved[0], arguments[1][0])


def test_stacks_are_even_and_formed_on_a_cpu_only_when_asked(digits):
    assert [trainer.at_once for trainer in trainers(digits[0], 7, agents_at_once=6)] == [4, 3]
    assert {type(trainer) for trainer in trainers(digits[0], 2)} == {Trainer}


def test_a_channel_is_stacked_only_on_its_own_promise(digits):
    assert {type(g) for g in trainers(digits[0], 2, channel="peeking", agents_at_once=2)} == {
        Trainer
    }
    with pytest.raises(IsolectError, match=r"(?s)overpromising cannot.*Remove `stackable = True`"):
        train(digits[0], [A, B], "overpromising", agents_at_once=2)


class Meter(TorchDispatchMode):
    """Counts operations, and the most bytes that their results hold at once."""

    operations = held = peak = 0

    def __init__(self):
        super().__init__()
        self.known = weakref.WeakSet()

    def free(self, size):
        self.held -= size

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        self.operations += 1
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            if (storage := tensor.untyped_storage()) not in self.known:
                self.known.add(storage)
                self.held += storage.nbytes()
                weakref.finalize(storage, self.free, storage.nbytes())
        self.peak = max(self.peak, self.held)
        return result


def metered_step(stack):
    """The forward and backward pass on tensors that have sizes but no values."""
    stack.start()
    arguments = stack.next_arguments()
    with FakeTensorMode() as fake:
        arguments = tree_map(fake.from_tensor, arguments)
        with Meter() as meter:
            stack.differentiate(*arguments)
    return meter


@pytest.mark.parametrize("recipe", ["robust", "reference"])
def test_a_larger_stack_takes_no_more_operations(digits, recipe):
    changes = {"channel": "hybrid_vae_vq2", "recipe": recipe, "agents_at_once": 5}
    few, many = (metered_step(trainers(digits[0], count, **changes)[0]) for count in (2, 5))
    assert few.operations == many.operations > 100


@pytest.mark.parametrize(
    ("shape", "changes"),
    [
        ((28, 28), {"channel": "vq32"}),
        ((28, 28), {"channel": "vae", "precision": "float32"}),
        ((32, 32, 3), {"channel": "vq8", "latent_dim": 256, "codebook_size": 1024}),
        ((64, 64, 3), {"channel": "vq32", "latent_dim": 128, "batch_size": 64, "recipe": "robust"}),
    ],
)
def test_the_estimate_of_memory_is_an_upper_bound_at_the_papers_sizes(shape, changes):
    samples = np.random.default_rng(0).integers(256, size=(30, *shape), dtype=np.uint8)
    changes = {"precision": "bfloat16", "agents_at_once": 2, "compile": False, "steps": 2} | changes
    (stack,) = trainers(samples, 2, "paper", **changes)
    estimate = 2 * memory.bytes_per_agent(stack.agents[0], stack.settings)
    with_adam = 3 * sum(t.nbytes for a in stack.agents for t in a.state_dict().values())
    assert estimate / 4 < metered_step(stack).peak + with_adam < estimate


def test_by_default_the_papers_ten_mnist_agents_share_one_stack(digits):
    (trainer,) = trainers(digits[0], 1, "paper", precision="bfloat16")
    assert memory.agents_that_fit(trainer.agents[0], trainer.settings, 70_000 * 28 * 28) >= 10
    assert memory.agents_that_fit(trainer.agents[0], trainer.settings, 8 << 30) == 1


@pytest.mark.parametrize(
    ("kind", "agents_at_once", "cure"),
    [
        (Stack, 4, "4 agents in one stack. Set agents_at_once to 2"),
        (Trainer, 1, "Lower batch_size"),
    ],
)
def test_running_out_of_memory_names_the_setting(digits, kind, agents_at_once, cure, monkeypatch):
    def fail(_):
        try:
            raise torch.OutOfMemoryError("CUDA out of memory")
        except RuntimeError as error:
            raise RuntimeError("as the compiler wraps it") from error

    monkeypatch.setattr(kind, "train_step", fail)
    with pytest.raises(IsolectError, match=cure):
        train(digits[0], [A, B, C, A], agents_at_once=agents_at_once)
