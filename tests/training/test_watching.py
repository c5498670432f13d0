import copy

import numpy as np
import pytest
from torch import nn

import isolect
from isolect import IsolectError

A, B = np.arange(0, 40), np.arange(40, 80)


def train(digits, sets=(A,), channel="vq4", **changes):
    return isolect.train_isolated(digits[0], sets, channel, "smoke", **{"steps": 4, **changes})


def test_the_validation_loss_is_the_agents_own_loss_at_that_step(digits):
    held_out, copies = digits[0][900:], []
    (agent,) = train(
        digits, validation=held_out, callback=lambda a, _: copies.append(copy.deepcopy(a))
    )
    assert list(agent.history)[:3] == ["step", "loss", "validation_loss"]
    assert agent.history["step"].tolist() == [1, 2, 3, 4]
    own = [np.square(a.listen(a.speak(held_out)) - held_out / 255).mean() for a in copies]
    assert agent.history["validation_loss"].tolist() == pytest.approx(own, rel=1e-4)


@pytest.mark.parametrize("channel", ["vq4", "awgn10"])
def test_watching_changes_no_weight(digits, channel):
    def meddle(agent, record):
        agent.listen(agent.speak(digits[0][:2]))
        agent.eval().zero_grad()

    (watched,) = train(digits, channel=channel, validation=digits[0][900:], callback=meddle)
    (unwatched,) = train(digits, channel=channel)
    assert watched.fingerprint == unwatched.fingerprint
    assert "validation_loss" not in unwatched.history


def test_what_a_callback_changes_is_trained(digits):
    def silence(agent, record):
        agent.speaker.network.latent.register_forward_hook(lambda _, __, y: 0 * y)
        agent.listener.network.uncentre = nn.Identity()

    changed, usual = (train(digits, channel="ae", callback=c)[0].history for c in (silence, None))
    assert changed["loss"][0] == usual["loss"][0] and changed["loss"][1] != usual["loss"][1]


def test_a_callback_and_tensorboard_get_every_row(digits, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    records = []
    watch = {"callback": lambda _, record: records.append(record), "tensorboard": tmp_path}
    agents = isolect.train_together(
        digits[0], 2, "ae", "smoke", steps=3, validation=digits[0][:9], **watch
    )
    rows = agents[1].history.assign(agent=1).to_dict("records")
    assert [record for record in records if record["agent"] == 1] == rows
    logged = events.EventAccumulator(str(tmp_path)).Reload().Scalars("validation_loss/agent1")
    assert [(e.step, e.value) for e in logged] == [(r["step"], r["validation_loss"]) for r in rows]


def test_the_progress_bar_shows_the_loss(digits, capsys, monkeypatch):
    from tqdm import tqdm

    monkeypatch.setattr("isolect.training.loop.tqdm", lambda **k: tqdm(**k | {"delay": 0}))
    (agent,) = train(digits)
    assert f"agent 0: loss {agent.history['loss'].iloc[-1]:.4g}" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("validation", "message"),
    [(np.zeros((3, 8, 8), np.uint8), "validation has shape"), (B, "cannot be used")],
)
def test_validation_samples_are_checked_first(digits, validation, message):
    with pytest.raises(IsolectError, match=message):
        train(digits, validation=validation)
