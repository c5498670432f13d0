"""The steps behind the handshake experiments, which try handshakes on a ring of agents."""

import math
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from isolect.agents.agent import Agent
from isolect.agents.checkpoints import load_agent, load_population
from isolect.agents.devices import chosen_device
from isolect.agents.index import member_files
from isolect.agents.message import Message
from isolect.agents.samples import to_unit
from isolect.channels.packing import pack
from isolect.channels.rate import FLOAT_BITS
from isolect.data.dataset import load_index
from isolect.data.experiment import load_experiment
from isolect.evaluation import metrics
from isolect.evaluation.reconstructions import median_pair, shown_rows
from isolect.tables import write_table
from isolect.translation.anchors import usual_count
from isolect.translation.api import handshake, introduce
from isolect.translation.methods.relative import relative_listener

DISTRACTORS = 99


@dataclass(frozen=True)
class Trial:
    method: str = "refined"
    reach: int = 3
    effort: float = 1.0
    source: str = "synthetic"  # public anchors; or "real", from the agents' training samples
    share: float = 1.0  # of the usual number of anchors
    value_bits: int = FLOAT_BITS  # of continuous values in messages; anchors never take over 8
    flip_rate: float = 0.0  # in the handshake and afterwards alike


def ring(size: int, seed: int) -> list[tuple[int, int]]:
    """Pairs in which every agent speaks once and listens once. `size - 1` seeds give all pairs."""
    shift = 1 + seed % max(size - 1, 1)
    return [(speaker, (speaker + shift) % size) for speaker in range(size)]


def try_handshakes(
    output: Path,
    population: Path,
    dataset: Path,
    partition: Path,
    trials: list[dict[str, Any]],
    seed: int,
    most_samples: int = 500,
    thorough: bool = False,
) -> None:
    """One row per trial and pair of the ring, measured on validation samples.

    `thorough` adds the Lewis game and the measures of the speaker's messages, for our method.
    """
    samples, split = load_experiment(dataset, partition)
    members = [load_agent(file).to(chosen_device()) for file in member_files(population, "agent")]
    random = np.random.default_rng(seed)
    held_out = samples[random.permutation(split.validation)[:most_samples]]
    real = samples[random.permutation(np.unique(np.concatenate(split.train)))[:4096]]
    asked = [Trial(**given) for given in trials]
    common = {"samples": len(held_out), "overlap_reached": split.overlap_reached}
    common |= _sample_bits(held_out) if thorough else {}
    rows = []
    for j, k in tqdm(ring(len(members), seed), "handshakes", unit="pair", delay=2):
        data = held_out, real, samples[split.train[k]]
        tried = _try_pair(members[j], members[k], *data, asked, seed, thorough)
        rows += [{"speaker": j, "listener": k, **common, **row} for row in tried]
    write_table(pd.DataFrame(rows), output)


def _try_pair(
    speaker: Agent,
    listener: Agent,
    held_out: np.ndarray,
    real: np.ndarray,
    listeners_own: np.ndarray,
    trials: list[Trial],
    seed: int,
    thorough: bool,
) -> list[dict[str, Any]]:
    wanted = to_unit(held_out).numpy().reshape(held_out.shape)
    message = speaker.speak(held_out).to("cpu")
    own, before = (_scores(a.listen(message), wanted, thorough) for a in (speaker, listener))
    pair = {
        **{f"own_{name}": value for name, value in own.items()},
        **{f"stranger_{name}": value for name, value in before.items()},
        "decoder_bits": FLOAT_BITS * sum(p.numel() for p in speaker.listener.parameters()),
    }

    def anchors(trial: Trial) -> Any:
        count = max(2, round(trial.share * usual_count(speaker)))
        return real[:count] if trial.source == "real" else count

    @cache
    def packet(source: str, share: float, value_bits: int) -> bytes:
        chosen = anchors(Trial(source=source, share=share))
        return introduce(speaker, chosen, seed, value_bits=value_bits, progress=False)

    rows = []
    for trial in trials:
        # An analogue message is neither rounded nor made of bits that could flip.
        value_bits, flip_rate = (trial.value_bits, trial.flip_rate) if message.bits else (32, 0)
        options: dict[str, Any] = {"reach": trial.reach, "effort": trial.effort, "progress": False}
        chosen, hearer = anchors(trial), listener
        if trial.method == "relative":
            # Every agent trained for some steps, and a retrained decoder starts from its weights.
            steps = math.ceil(listener.settings["steps"] / 3)
            hearer = relative_listener(listener, listeners_own, chosen, seed=seed, steps=steps)
        if flip_rate or hearer is not listener:
            options |= {"seed": seed, "value_bits": min(value_bits, 8), "flip_rate": flip_rate}
            translate = handshake(speaker, hearer, chosen, trial.method, **options)
        else:  # one packet serves many methods
            data = packet(trial.source, trial.share, min(value_bits, 8))
            shared = chosen if trial.source == "real" else None
            translate = handshake(data, hearer, shared, trial.method, **options)
        sent = message.rounded(value_bits)
        # Not the handshake's seed, or both would suffer the very same flips.
        heard = sent.flipped(flip_rate, torch.Generator().manual_seed(seed + 1))
        in_full = thorough and trial.method == "refined"
        plain = Trial(effort=trial.effort, share=max(other.share for other in trials))
        rows.append(
            {
                **pair,
                **asdict(trial),
                "default": trial == plain,
                "anchors": translate.anchors,
                "handshake_bits": translate.bits,
                **_rates(sent, in_full),
                **_scores(hearer.listen(translate(heard)), wanted, in_full),
                **(_message_scores(sent, held_out, seed) if in_full else {}),
            }
        )
    return rows


def _scores(pictures: np.ndarray, wanted: np.ndarray, game: bool) -> dict[str, float]:
    """`anyway` is the loss of the listener's mean picture, which takes no message."""
    scores = metrics.picture_losses(pictures, wanted)
    scores["psnr"] = metrics.psnr(scores["loss"])
    scores["anyway"] = float(np.square(pictures.mean(axis=0) - wanted).mean())
    if game:
        played = metrics.lewis_game(pictures, wanted, min(DISTRACTORS, len(wanted) - 1))
        scores |= {"lewis_accuracy": played.accuracy, "lewis_chance": played.chance}
    return scores


def _rates(message: Message, coded: bool) -> dict[str, Any]:
    """An analogue message has no bits; `capacity_bits` is the most that its symbols can carry."""
    snr, digital = message.snr_db, message.bits is not None
    capacity = np.nan if snr is None else message.channel_uses * math.log2(1 + 10 ** (snr / 10))
    return {
        "bits_per_sample": message.bits if digital else np.nan,
        "coded_bits": message.coded_bits if digital and coded else np.nan,
        "channel_uses": message.channel_uses,
        "capacity_bits": capacity,
        "discrete": not message.rate.values,
    }


def _message_scores(message: Message, samples: np.ndarray, seed: int) -> dict[str, float]:
    """Code use and topographic similarity; NaN where they do not apply."""
    scores = dict.fromkeys(["code_entropy", "perplexity", "topographic_similarity"], np.nan)
    if message.indices is not None:
        scores["code_entropy"] = metrics.code_entropy(message.indices)
        scores["perplexity"] = metrics.perplexity(message.indices)
    if len(samples) > 2:
        # On vectors for every channel: Hamming distances between long strings of indices saturate.
        similarity = metrics.topographic_similarity(samples, message.vectors.numpy(), seed=seed)
        scores["topographic_similarity"] = similarity
    return scores


def _sample_bits(samples: np.ndarray) -> dict[str, float]:
    """The cost of sending the samples themselves at 8 bits a value, as they are and coded."""
    levels = (to_unit(samples) * 255).round().clamp(0, 255).flatten(0, 2).numpy()
    coded = pack(levels, [256] * levels.shape[1], entropy_coded=True)
    count = len(samples)
    return {"raw_bits": 8 * levels.size // count, "raw_coded_bits": 8 * len(coded) / count}


def picture_handshake(
    output: Path, population: Path, dataset: Path, partition: Path, effort: float = 1.0
) -> None:
    """One row per view of a few validation samples, between the median pair of strangers."""
    samples, split = load_experiment(dataset, partition)
    shown = samples[shown_rows(load_index(dataset).labels, split.validation)]
    agents = load_population(population)
    j, k = median_pair(agents, shown)
    message, translate = agents[j].speak(shown), handshake(agents[j], agents[k], effort=effort)
    views = [
        to_unit(shown).numpy().reshape(shown.shape),
        agents[k].listen(message),
        agents[k].listen(translate(message)),
    ]
    table = {
        "view": ["original", "stranger", "after the handshake"],
        "loss": [float(np.square(view - views[0]).mean()) for view in views],
        "shape": [list(view.shape) for view in views],
        "values": [view.reshape(-1).round(3) for view in views],
    }
    labels = {"speaker": j, "listener": k, "overlap_reached": split.overlap_reached}
    write_table(pd.DataFrame(table).assign(**labels), output)
