"""CommNet (Sukhbaatar, Szlam and Fergus, 2016), its baselines and two successors, as one module."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from isolect.accelerators.commnet import operators
from isolect.channels.base import Channel, check_transmission
from isolect.channels.lookup import build_channel
from isolect.channels.rate import Rate
from isolect.channels.settings import ChannelSettings
from isolect.commnet.settings import Counts, NetworkSettings
from isolect.errors import IsolectError

GATES = {"mlp": 1, "rnn": 1, "gru": 3, "lstm": 4}
RECURRENT_START = 0.1


class State(NamedTuple):
    """What each agent carries from one pass to the next, as (batch, agents, width)."""

    hidden: Tensor
    memory: Tensor  # the LSTM's cell; other modules pass it on untouched
    heard: Tensor


class Speech(NamedTuple):
    vectors: Tensor  # (batch, agents, width)
    log_prob: Tensor  # (batch, agents): of the sampled symbol or gate; zero if there is none
    loss: Tensor  # the channel's loss, summed over speakers


class Output(NamedTuple):
    logits: Tensor  # (batch, agents, actions); zero for absent agents
    baseline: Tensor  # (batch, agents)
    state: Any = None  # give it to the next call; CommNet's is a `State`
    symbol_log_prob: Any = 0.0  # (batch, agents): add it to the action's, for REINFORCE
    channel_loss: Any = 0.0  # add it to your loss
    messages: tuple[Tensor, ...] = ()  # what was sent in each exchange: (batch, agents, width)


def audible(alive: Tensor, neighbours: Tensor | None) -> Tensor:
    """(batch, listener, speaker): the other live agents that each live agent hears."""
    others = ~torch.eye(alive.shape[1], dtype=torch.bool, device=alive.device)
    hears = alive[:, :, None] & alive[:, None, :] & others
    return hears if neighbours is None else hears & neighbours


def mean_of_others(sent: Tensor, alive: Tensor, neighbours: Tensor | None = None) -> Tensor:
    """Average what the other live agents sent (Eq. 2). Lone and absent agents hear zeros.

    Maps (batch, agents, width) to the same shape. `neighbours[b, i, j]` says that i hears j.
    """
    weights = audible(alive, neighbours).to(sent.dtype)
    return weights / weights.sum(-1, keepdim=True).clamp(min=1) @ sent


def _checked_channel(channel: Channel | str, key_dim: int, settings: NetworkSettings) -> Channel:
    if isinstance(channel, str):
        dim, size = key_dim + settings.message_dim, settings.codebook_size
        channel = build_channel(
            ChannelSettings(channel=channel, latent_dim=dim, codebook_size=size)
        )
    if channel.dim <= key_dim:
        raise IsolectError(
            f"The key alone fills the channel's {channel.dim} values. Lower key_dim."
        )
    device = next(iter(channel.state_dict().values()), torch.empty(0)).device
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        check_transmission(channel, channel.eval()(torch.randn(4, channel.input_dim).to(device)))
    return channel.train()


class CommNet(nn.Module):
    """Agents that share weights and hear the mean of each other's states.

    Every pass is h <- f(E s + H h + C c + b), where c is what the agent last heard.

    >>> net = CommNet(inputs=7, actions=3, module="lstm")
    >>> first = net(torch.zeros(2, 5, 7))
    >>> net(torch.zeros(2, 5, 7), first.state).logits.shape
    torch.Size([2, 5, 3])

    Args:
        inputs: features per observation.
        actions: logits per agent.
        agents: the number of slots. Only the fully connected baseline needs it.
        controller: "commnet"; "tarmac" (attention); "ic3net" (a sampled gate on each message); or
            a baseline: "independent" (no messages), "fully_connected"
            (a matrix for each pair of slots) or "discrete" (sampled symbols, heard as their OR).
        module: "mlp" encodes, then exchanges `rounds` times, and remembers nothing. "rnn", "lstm"
            and "gru" make one pass per call, so messages arrive one call late.
        hidden: the width of h.
        rounds: K, for "mlp" and for "tarmac".
        skip: for "mlp", whether every round sees the observation again.
        share_weights: for "mlp", whether all rounds use the same H, C and b.
        activation: "tanh" or "relu", for "mlp" and "rnn".
        channel: a `Channel` or its name, such as "vq4". Agents then send a projection of h to
            `message_dim` values through it. A quantiser has `codebook_size` codes.
        key_dim: the width of TarMAC's key, which is sent before its `message_dim` values.
        symbols: the discrete baseline's vocabulary.
        init_std: the standard deviation of the normal from which E, H, C, b and the decoder start.
    """

    takes_listed_features = True  # False asks the trainer for observations as floats

    def __init__(self, inputs: int, actions: int, *, agents: int | None = None, **settings: Any):
        super().__init__()
        self.channel = settings.pop("channel", None)
        given = isinstance(self.channel, Channel)
        settings["channel"] = type(self.channel).__name__ if given else self.channel
        self.settings = chosen = NetworkSettings(**settings)
        Counts(inputs=inputs, actions=actions, agents=agents)
        self.recurrent = chosen.module != "mlp"
        attends = chosen.controller == "tarmac"
        self.passes = (chosen.rounds if attends else 1) if self.recurrent else chosen.rounds + 1
        self.start = RECURRENT_START if self.recurrent else 0.0
        hidden, gates = chosen.hidden, GATES[chosen.module] * chosen.hidden

        sent_dim, key_dim = hidden, chosen.key_dim * attends
        self.voice: nn.Module = nn.Identity()  # from h to what is sent
        if chosen.controller == "independent":
            sent_dim = 0
        elif chosen.controller == "discrete":
            sent_dim, self.voice = chosen.symbols, nn.Linear(hidden, chosen.symbols)
        elif chosen.channel is not None:
            self.channel = _checked_channel(self.channel, key_dim, chosen)
            sent_dim, self.voice = self.channel.dim, nn.Linear(hidden, self.channel.input_dim)
        elif attends:
            sent_dim = key_dim + chosen.message_dim
            self.voice = nn.Linear(hidden, sent_dim)
        self.heard_dim = sent_dim - key_dim
        if attends:
            self.query = nn.Linear(hidden, key_dim)
        if self.recurrent and self.passes > 1:
            self.refine = nn.Linear(hidden + self.heard_dim, hidden)
        if chosen.controller == "ic3net":
            self.gate = nn.Linear(hidden, 1)
        if chosen.controller == "fully_connected":
            if agents is None:
                raise IsolectError("A fully connected network needs its number of `agents`.")
            self.pairs = nn.Linear(agents * hidden, agents * hidden, bias=False)

        def normal(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.randn(shape) * chosen.init_std)

        # Matrices are (from, to), so that one feature's embedding is one contiguous row.
        shared = self.recurrent or chosen.share_weights
        self.encoder = normal(inputs, gates)  # E
        self.mix = normal(1 if shared else chosen.rounds, hidden + self.heard_dim, gates)  # [H; C]
        self.bias = normal(1 if shared else self.passes, gates)
        self.decoder = normal(hidden, actions + 1)  # the last column is the baseline
        self.decoder_bias = normal(actions + 1)
        # Each pass's places in `mix` and `bias`, and whether it sees the observation. An MLP's
        # first pass mixes zeros, so it needs no matrix of its own.
        self.schedule = [
            (max(index - 1, 0) % len(self.mix), index % len(self.bias), index == 0 or chosen.skip)
            for index in range(self.passes)
        ]

    @property
    def message_rate(self) -> Rate:
        """What one agent sends in one exchange. IC3Net's is the most: its gate, and it open."""
        if self.settings.controller == "discrete":
            return Rate(alphabet=(self.settings.symbols,))
        key_dim = self.settings.key_dim * (self.settings.controller == "tarmac")
        rate = Rate(values=key_dim + self.heard_dim)
        rate = rate if self.channel is None else self.channel.vector_rate
        gate = (2,) if self.settings.controller == "ic3net" else ()
        return replace(rate, alphabet=rate.alphabet + gate)

    def forward(
        self,
        observations: Tensor,
        state: State | None = None,
        *,
        alive: Tensor | None = None,
        joined: Tensor | None = None,
        neighbours: Tensor | None = None,
    ) -> Output:
        """Take one environment step.

        Args:
            observations: floats (batch, agents, inputs), or integers (batch, agents, any) that
                list the features equal to one, padded with -1.
            state: the last call's `Output.state`; None at the start of an episode.
            alive: booleans (batch, agents). Absent agents see zeros, and neither speak nor hear.
            joined: booleans (batch, agents). These agents start afresh; without it, a newcomer
                inherits the state of its slot.
            neighbours: booleans (batch, listener, speaker), for local connectivity.
        """
        self._check(observations, alive=alive, joined=joined, neighbours=neighbours)
        if alive is None:
            alive = observations.new_ones(observations.shape[:2], dtype=torch.bool)
        drive = self.encode(observations, alive)
        state = self.begin(drive, state, joined)
        log_prob, loss = drive.new_zeros(alive.shape), drive.new_zeros(())
        messages = []
        for index in range(self.passes):
            state = self.update(index, drive, state)
            if self.speaks_after(index):
                speech = self.speak(state.hidden, alive)
                heard = self.hear(speech.vectors, state.hidden, alive, neighbours)
                state = state._replace(heard=heard)
                messages.append(speech.vectors)
                log_prob, loss = log_prob + speech.log_prob, loss + speech.loss
        heads = self.decode(state.hidden) * alive[..., None]
        return Output(heads[..., :-1], heads[..., -1], state, log_prob, loss, tuple(messages))

    def encode(self, observations: Tensor, alive: Tensor) -> Tensor:
        if observations.is_floating_point():
            return torch.where(alive[..., None], observations, 0) @ self.encoder
        listed = observations.where(alive[..., None], -1).flatten(0, 1)
        if operators.fit(self.encoder):
            rows = operators.SumOfRows.apply(listed, self.encoder)
        else:
            counts = (listed >= 0).sum(-1)
            rows = functional.embedding_bag(
                listed[listed >= 0].long(), self.encoder, counts.cumsum(0) - counts, mode="sum"
            )
        return rows.unflatten(0, alive.shape)

    def begin(self, drive: Tensor, state: State | None, joined: Tensor | None) -> State:
        """The state from which this step's first pass starts."""
        start = drive.new_full((*drive.shape[:2], self.settings.hidden), self.start)
        fresh = State(start, start, drive.new_zeros((*drive.shape[:2], self.heard_dim)))
        if state is None or not self.recurrent:
            return fresh
        if joined is None:
            return state
        return State(
            *(torch.where(joined[..., None], a, b) for a, b in zip(fresh, state, strict=True))
        )

    def update(self, index: int, drive: Tensor, state: State) -> State:
        """Pass number `index` of a step (Eq. 1)."""
        both = torch.cat([state.hidden, state.heard], -1)
        if self.recurrent and index:  # TarMAC's further rounds
            return state._replace(hidden=self.refine(both).tanh())
        mix, bias, sees = self.schedule[index]
        given = self.bias[bias] + (drive if sees else 0)
        mixed = operators.product(both, self.mix[mix])
        memory = state.memory
        if self.settings.module == "lstm":
            hidden, memory = operators.lstm(given + mixed, memory)
        elif self.settings.module == "gru":
            split = 2 * self.settings.hidden
            reset, keep = (given + mixed)[..., :split].sigmoid().chunk(2, -1)
            content = torch.tanh(given[..., split:] + reset * mixed[..., split:])
            hidden = content + keep * (state.hidden - content)
        else:
            hidden = getattr(torch, self.settings.activation)(given + mixed)
        return State(hidden, memory, state.heard)

    def speaks_after(self, index: int) -> bool:
        return self.heard_dim > 0 and (self.recurrent or index < self.passes - 1)

    def speak(self, hidden: Tensor, alive: Tensor) -> Speech:
        log_prob, loss = hidden.new_zeros(alive.shape), hidden.new_zeros(())
        if self.settings.controller == "discrete":
            log_probs = self.voice(hidden).float().log_softmax(-1)
            # The first of independent exponential clocks to ring is a sample of their rates.
            symbols = (log_probs - (-torch.rand_like(log_probs).log()).log()).argmax(-1)
            vectors = functional.one_hot(symbols, self.heard_dim).to(hidden.dtype)
            return Speech(vectors, (log_probs * vectors).sum(-1) * alive, loss)
        if self.channel is None:
            vectors = self.voice(hidden)
        else:
            vectors = hidden.new_zeros((*alive.shape, self.channel.dim))
            if alive.any():  # only live agents may shape a codebook
                sent = self.channel(self.voice(hidden[alive]))
                vectors[alive], loss = sent.vectors.to(vectors.dtype), sent.loss * len(sent.vectors)
        if self.settings.controller == "ic3net":
            odds = self.gate(hidden).float()
            is_open = torch.rand_like(odds) < odds.sigmoid()
            log_prob = functional.logsigmoid(odds.where(is_open, -odds))[..., 0] * alive
            vectors = vectors * is_open
        return Speech(vectors, log_prob, loss)

    def hear(
        self, sent: Tensor, hidden: Tensor, alive: Tensor, neighbours: Tensor | None = None
    ) -> Tensor:
        if self.settings.controller == "tarmac":
            # softmax(q k / sqrt(d)) v. An agent attends to itself too, so it can ignore the rest.
            keys, values = sent.split([self.settings.key_dim, self.heard_dim], -1)
            itself = torch.eye(alive.shape[1], dtype=torch.bool, device=alive.device)
            scores = self.query(hidden) @ keys.mT / self.settings.key_dim**0.5
            attention = scores.where(audible(alive, neighbours) | itself, -torch.inf).softmax(-1)
            return attention @ values * alive[..., None]
        if self.settings.controller == "fully_connected":
            live = alive[..., None]
            return self.pairs((sent * live).flatten(1)).view_as(sent) * live
        heard = mean_of_others(sent, alive, neighbours)
        return (heard > 0).to(sent.dtype) if self.settings.controller == "discrete" else heard

    def decode(self, hidden: Tensor) -> Tensor:
        """The action logits, followed by the baseline."""
        return hidden @ self.decoder + self.decoder_bias

    def _check(self, observations: Tensor, **masks: Tensor | None) -> None:
        shape, inputs = tuple(observations.shape), len(self.encoder)
        dense = observations.is_floating_point()
        if len(shape) != 3 or shape[1] == 0 or (dense and shape[2] != inputs):
            raise IsolectError(
                f"Observations have shape {shape}. Give (batch, agents, {inputs}) "
                "with at least one agent."
            )
        if not dense and (not observations.dtype.is_signed or (observations >= inputs).any()):
            raise IsolectError(
                f"Integer observations list features from 0 to {inputs - 1} in a signed type, "
                "padded with -1. If these are the features' values, convert them with .float()."
            )
        for name, mask in masks.items():
            wanted = (*shape[:2], shape[1]) if name == "neighbours" else shape[:2]
            if mask is not None and (mask.dtype != torch.bool or mask.shape != wanted):
                raise IsolectError(
                    f"{name} is {mask.dtype} of shape {tuple(mask.shape)}. "
                    f"Give booleans of shape {wanted}."
                )
        if self.settings.controller == "fully_connected":
            slots = self.pairs.in_features // self.settings.hidden
            if shape[1] != slots or masks["neighbours"] is not None:
                raise IsolectError(
                    f"This fully connected network joins all of {slots} slots. Give that many "
                    "agents, marking absent ones in `alive`, and no `neighbours`."
                )
