"""The step behind every handshake experiment: try some handshakes on a ring of agents."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from tqdm import tqdm

from isolect.agents.checkpoints import load_agent
from isolect.agents.devices import chosen_device
from isolect.agents.index import member_files
from isolect.agents.message import Message
from isolect.agents.samples import to_unit
from isolect.channels.rate import FLOAT_BITS
from isolect.data.experiment import load_experiment
from isolect.evaluation import metrics
from isolect.tables import write_table
from isolect.translation.anchors import resolve_anchors, usual_count
from isolect.translation.api import handshake
from isolect.translation.methods.relative import relative_listener

DISTRACTORS = 99


@dataclass(frozen=True)
class Trial:
    method: str = "refined"
    reach: int = 3
    source: str = "synthetic"  # or "real": anchors from the agents' training samples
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
    agents: int | None = None,
    most_samples: int = 500,
    thorough: bool = False,
) -> None:
    """One row per trial and pair among the first `agents`, measured on validation samples.

    `thorough` adds the Lewis game and the measures of the speaker's messages.
    """
    samples, split = load_experiment(dataset, partition)
    files = member_files(population, "agent")[:agents]
    members = [load_agent(file).to(chosen_device()) for file in files]
    random = np.random.default_rng(seed)
    held_out = samples[random.permutation(split.validation)[:most_samples]]
    real = random.permutation(np.unique(np.concatenate(split.train)))
    wanted = to_unit(held_out).numpy().reshape(held_out.shape)
    # Every agent trained for this many steps, and a retrained decoder starts from its weights.
    retraining_steps = math.ceil(members[0].settings["steps"] / 3)

    rows = []
    for j, k in tqdm(ring(len(members), seed), "handshakes", unit="pair", delay=2):
        speaker, listener = members[j], members[k]
        message = speaker.speak(held_out).to("cpu")
        own = picture_scores(speaker.listen(message), wanted, thorough)
        before = picture_scores(listener.listen(message), wanted, thorough)
        pair = {
            "speaker": j,
            "listener": k,
            "samples": len(wanted),
            **{f"own_{name}": value for name, value in own.items()},
            **{f"stranger_{name}": value for name, value in before.items()},
            "decoder_bits": FLOAT_BITS * sum(p.numel() for p in speaker.listener.parameters()),
            **(_sample_bits(held_out) if thorough else {}),
        }
        for trial in (Trial(**given) for given in trials):
            count = round(trial.share * usual_count(speaker))
            anchors = samples[real[:count]] if trial.source == "real" else count
            hearer = listener
            if trial.method == "relative":
                own_data = samples[split.train[k]]
                hearer = relative_listener(
                    listener, own_data, anchors, seed=seed, steps=retraining_steps
                )
            translate = handshake(
                speaker,
                hearer,
                anchors,
                trial.method,
                reach=trial.reach,
                seed=seed,
                value_bits=min(trial.value_bits, 8),
                flip_rate=trial.flip_rate,
            )
            sent = message
            if trial.value_bits != FLOAT_BITS:  # to the ranges that the handshake agreed
                like = speaker.speak(resolve_anchors(anchors, speaker, seed, None)[0])
                sent = message.rounded(trial.value_bits, like)
            # Not the handshake's seed, or both would suffer the very same flips.
            heard = sent.flipped(trial.flip_rate, torch.Generator().manual_seed(seed + 1))
            rows.append(
                {
                    **pair,
                    **asdict(trial),
                    "anchors": translate.anchors,
                    "handshake_bits": translate.bits,
                    "bits_per_sample": sent.bits,
                    "discrete": not sent.rate.values,
                    **picture_scores(hearer.listen(translate(heard)), wanted, thorough),
                    **(message_scores(sent, held_out, seed) if thorough else {}),
                }
            )
    write_table(pd.DataFrame(rows), output)


def picture_scores(pictures: np.ndarray, wanted: np.ndarray, game: bool) -> dict[str, float]:
    """`anyway` is the loss of the listener's mean picture, which takes no message."""
    scores = metrics.picture_losses(pictures, wanted)
    scores["psnr"] = metrics.psnr(scores["loss"])
    scores["anyway"] = float(np.square(pictures.mean(axis=0) - wanted).mean())
    if game:
        played = metrics.lewis_game(pictures, wanted, min(DISTRACTORS, len(wanted) - 1))
        scores |= {"lewis_accuracy": played.accuracy, "lewis_chance": played.chance}
    return scores


def message_scores(message: Message, samples: np.ndarray, seed: int) -> dict[str, float]:
    """Entropy-coded size, code use and topographic similarity; NaN where they do not apply."""
    scores = dict.fromkeys(["code_entropy", "perplexity", "topographic_similarity"], np.nan)
    if message.indices is not None:
        scores["code_entropy"] = metrics.code_entropy(message.indices)
        scores["perplexity"] = metrics.perplexity(message.indices)
    if len(samples) > 2:
        # On vectors for every channel: Hamming distances between long strings of indices saturate.
        similarity = metrics.topographic_similarity(samples, message.vectors.numpy(), seed=seed)
        scores["topographic_similarity"] = similarity
    return scores | {"coded_bits": message.coded_bits}


def _sample_bits(samples: np.ndarray) -> dict[str, float]:
    """The cost of sending the samples themselves at 8 bits a value, as they are and coded."""
    levels = (to_unit(samples) * 255).round().clamp(0, 255).byte().numpy()
    return {"raw_bits": 8 * levels[0].size, "raw_coded_bits": metrics.entropy_coded_bits(levels)}
