import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import isolect
from isolect.commnet.model import mean_of_others

MODULES = ["mlp", "rnn", "lstm", "gru"]
quick = settings(max_examples=20, derandomize=True, deadline=None)


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def logits(net, steps, **masks):
    torch.manual_seed(1)
    state = None
    for observations in steps:
        out = net(observations, state, **masks)
        state = out.state
    return out.logits


def test_rounds_equal_the_block_matrix_form():
    agents, width = 4, 6
    net = isolect.CommNet(3, 2, hidden=width, rounds=2, skip=False)
    net.bias.data.zero_()
    observations = torch.randn(1, agents, 3)
    w = {name: value.numpy() for name, value in net.state_dict().items()}
    hidden = np.tanh(observations[0].numpy() @ w["encoder"])
    own = np.eye(agents)
    # The paper's first step has c = 0: here that is the encoder, and every round is a full T.
    for mix in w["mix"]:
        blocks = np.kron(own, mix[:width].T) + np.kron(1 - own, mix[width:].T) / (agents - 1)
        hidden = np.tanh(blocks @ hidden.ravel()).reshape(agents, width)
    np.testing.assert_allclose(net(observations).state.hidden[0].detach(), hidden, atol=1e-6)


@pytest.mark.parametrize(
    ("module", "cell", "order"),
    [("lstm", torch.nn.LSTMCell, [0, 1, 3, 2]), ("gru", torch.nn.GRUCell, [0, 1, 2])],
)
def test_a_silent_recurrent_module_is_torchs_cell(module, cell, order):
    net, theirs = (
        isolect.CommNet(3, 2, hidden=4, module=module, controller="independent"),
        cell(3, 4),
    )

    def gates(values):
        return values.detach().unflatten(-1, (-1, 4))[..., order, :].flatten(-2)

    theirs.weight_ih.data, theirs.weight_hh.data = gates(net.encoder).T, gates(net.mix[0]).T
    theirs.bias_ih.data, theirs.bias_hh.data = gates(net.bias[0]), torch.zeros(4 * len(order))
    observations, start = torch.randn(1, 2, 3), torch.full((2, 4), 0.1)
    lstm = module == "lstm"
    expected = (
        theirs(observations[0], (start, start))[0] if lstm else theirs(observations[0], start)
    )
    torch.testing.assert_close(net(observations).state.hidden[0], expected)


@quick
@given(st.sampled_from(MODULES), st.permutations(range(5)))
def test_permuting_agents_permutes_their_outputs(module, order):
    net, steps = isolect.CommNet(3, 2, module=module), torch.randn(3, 2, 5, 3)
    torch.testing.assert_close(logits(net, steps[:, :, order]), logits(net, steps)[:, order])


def test_the_mean_leaves_out_the_listener_the_absent_and_the_distant():
    sent, alive = torch.tensor([[[1.0], [2], [6], [100]]]), torch.tensor([[True] * 3 + [False]])
    assert mean_of_others(sent, alive).flatten().tolist() == [4, 3.5, 1.5, 0]
    near = (torch.arange(4) - torch.arange(4)[:, None]).abs()[None] <= 1
    assert mean_of_others(sent, alive, near).flatten().tolist() == [2, 3.5, 2, 0]


@pytest.mark.parametrize("module", MODULES)
def test_a_lone_agent_hears_nothing(module):
    net = isolect.CommNet(3, 2, module=module)
    assert not net(torch.randn(2, 1, 3)).state.heard.any()
    assert net(torch.randn(2, 2, 3)).state.heard.all()


@quick
@given(
    st.sampled_from(MODULES),
    st.sampled_from([{}, {"channel": "vq4"}, {"controller": "tarmac"}]),
    st.lists(st.booleans(), min_size=4, max_size=4).filter(any),
)
def test_a_team_with_absentees_acts_as_the_smaller_team(module, options, present):
    net, alive = isolect.CommNet(3, 2, module=module, **options).eval(), torch.tensor(present)
    steps = torch.randn(3, 1, 4, 3).masked_fill(~alive[:, None], torch.nan)
    full = logits(net, steps, alive=alive[None])
    torch.testing.assert_close(full[:, alive], logits(net, steps[:, :, alive]))
    assert not full[:, ~alive].any()


@pytest.mark.parametrize("controller", ["discrete", "fully_connected"])
def test_absentees_affect_no_one_in_the_baselines(controller):
    net = isolect.CommNet(3, 2, agents=3, controller=controller, module="rnn")
    observations, alive = torch.randn(9, 3, 3), torch.tensor([[True, True, False]] * 9)
    state, heard = net(observations).state, []
    for scale in ([1, 1, 1], [1, 1, -9], [1, -9, 1]):
        torch.manual_seed(1)
        changed = state._replace(hidden=state.hidden * torch.tensor(scale)[:, None])
        heard.append(net(observations, changed, alive=alive).state.heard[:, 0])
    assert torch.equal(heard[0], heard[1])
    assert not torch.equal(heard[0], heard[2])


@pytest.mark.parametrize(
    ("options", "steps", "influenced"),
    [
        ({}, 1, True),
        ({"module": "lstm"}, 1, False),
        ({"module": "lstm"}, 2, True),
        ({"module": "gru", "controller": "tarmac", "rounds": 1}, 1, False),
        ({"module": "gru", "controller": "tarmac", "rounds": 2}, 1, True),
        ({"module": "lstm", "controller": "independent"}, 3, False),
    ],
)
def test_when_one_agents_sight_reaches_another(options, steps, influenced):
    observations = torch.randn(steps, 1, 2, 3, requires_grad=True)
    logits(isolect.CommNet(3, 2, **options), observations)[0, 0, 0].backward()
    assert observations.grad[:, :, 1].any() == influenced


def test_a_newcomer_starts_afresh_only_if_marked():
    net, observations = isolect.CommNet(3, 2, module="lstm"), torch.randn(1, 2, 3)
    first = net(observations)
    second = net(observations, first.state, joined=torch.tensor([[True, False]]))
    assert torch.isclose(second.logits, first.logits).all(-1).tolist() == [[True, False]]


def test_discrete_agents_hear_the_or_of_the_others_symbols():
    net = isolect.CommNet(3, 2, controller="discrete", symbols=3)
    heard = net.hear(torch.eye(3)[None, [0, 0, 0, 2]], None, torch.ones(1, 4, dtype=torch.bool))
    assert heard[0].tolist() == [[1, 0, 1]] * 3 + [[1, 0, 0]]
    net.voice.bias.data, shares = torch.tensor([0.2, 0.3, 0.5]).log(), [0.2, 0.3, 0.5]
    sent = net.speak(torch.zeros(5000, 1, 50), torch.ones(5000, 1, dtype=torch.bool)).vectors
    np.testing.assert_allclose(sent.mean((0, 1)), shares, atol=0.03)


def test_quantised_messages_are_codes_of_the_projects_quantiser():
    net = isolect.CommNet(3, 2, channel="vq4").eval()
    assert type(net.channel) is isolect.MultiTokenQuantizer
    tokens = net(torch.randn(5, 2, 3)).state.heard.reshape(-1, 1, 4)
    assert ((tokens - net.channel.codebook).norm(dim=-1).amin(1) < 1e-6).all()


def test_listed_features_equal_their_dense_form():
    net = isolect.CommNet(4, 2)
    dense = torch.tensor([[[1.0, 0, 0, 1], [0, 0, 0, 0]]])
    torch.testing.assert_close(net(torch.tensor([[[3, 0], [-1, -1]]])).logits, net(dense).logits)


@pytest.mark.parametrize(
    ("observations", "masks", "message"),
    [
        (torch.zeros(2, 0, 3), {}, "at least one agent"),
        (torch.zeros(2, 3), {}, r"Give \(batch, agents, 3\)"),
        (torch.full((1, 2, 1), 3), {}, "from 0 to 2"),
        (torch.zeros(1, 2, 3, dtype=torch.bool), {}, r"\.float\(\)"),
        (torch.zeros(1, 2, 3), {"alive": torch.ones(1, 2)}, "Give booleans"),
    ],
)
def test_bad_input_names_its_cure(observations, masks, message):
    with pytest.raises(isolect.IsolectError, match=message):
        isolect.CommNet(3, 2)(observations, **masks)


def test_tarmac_hears_torchs_attention():
    net = isolect.CommNet(3, 2, controller="tarmac", rounds=1, module="gru", key_dim=4)
    near = (torch.arange(5) - torch.arange(5)[:, None]).abs()[None] <= 1
    out = net(torch.randn(1, 5, 3), neighbours=near)
    keys, values = out.messages[0].split([4, 16], -1)
    query = net.query(out.state.hidden)
    expected = torch.nn.functional.scaled_dot_product_attention(query, keys, values, near)
    torch.testing.assert_close(out.state.heard, expected)


def test_ic3net_sends_only_through_an_open_gate():
    net = isolect.CommNet(3, 2, controller="ic3net", module="rnn")
    net.gate.weight.data.zero_()
    net.gate.bias.data.fill_(np.log(0.2 / 0.8))
    out = net(torch.randn(2000, 2, 3))
    is_open = out.messages[0].any(-1)
    assert is_open.float().mean() == pytest.approx(0.2, abs=0.02)
    torch.testing.assert_close(out.symbol_log_prob.exp(), torch.where(is_open, 0.2, 0.8))
    torch.testing.assert_close(out.state.heard, (out.state.hidden * is_open[..., None]).flip(1))


class Signs(isolect.Channel):
    def __init__(self, dim, alphabet=True):
        super().__init__(dim)
        self.alphabet = (2,) * dim * alphabet

    def forward(self, latents):
        indices = (latents > 0).long()
        vectors = self.decode(indices) + (latents - latents.detach())
        return isolect.Transmission(vectors, indices, latents.new_zeros(()))

    def decode(self, indices):
        return 2.0 * indices - 1


@pytest.mark.parametrize(
    ("options", "bits"),
    [
        ({}, 50 * 32),
        ({"controller": "independent"}, 0),
        ({"controller": "discrete"}, 4),
        ({"channel": "vq4"}, 4 * 4),
        ({"channel": "hybrid_ae_vq2"}, 8 * 32 + 2 * 4),
        ({"channel": Signs(7)}, 7),
        ({"controller": "tarmac"}, 32 * 32),
        ({"controller": "tarmac", "channel": Signs(24)}, 24),
        ({"controller": "ic3net", "channel": "vq4"}, 4 * 4 + 1),
    ],
)
def test_bits_count_what_one_agent_sends(options, bits):
    assert isolect.CommNet(3, 2, **options).message_rate.bits() == bits


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"channel": Signs(7, alphabet=False)}, "Give it `alphabet`"),
        ({"channel": Signs(7), "controller": "tarmac"}, "Lower key_dim"),
        ({"controller": "fully_connected"}, "number of `agents`"),
    ],
)
def test_a_network_that_cannot_be_built_names_its_cure(options, message):
    with pytest.raises(isolect.IsolectError, match=message):
        isolect.CommNet(3, 2, **options)


@pytest.mark.parametrize("module", MODULES)
@pytest.mark.parametrize(
    "options",
    [
        {"channel": "vq4"},
        {"channel": "vae", "controller": "ic3net"},
        {"channel": "ae", "controller": "tarmac"},
        {"controller": "discrete"},
        {"controller": "fully_connected"},
    ],
)
def test_every_network_runs_under_autocast(module, options):
    net, steps = isolect.CommNet(3, 2, agents=4, module=module, **options), torch.randn(2, 9, 4, 3)
    with torch.autocast("cpu"):
        logits(net, steps).float().square().sum().backward()
        rough = logits(net.eval(), steps)
    assert net.encoder.grad.isfinite().all() and net.encoder.grad.any()
    assert (rough - logits(net, steps)).abs().median() < 0.05
