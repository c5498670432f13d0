"""The columns that describe a listener's pictures and a speaker's messages."""

import numpy as np

from isolect.agents.message import Message
from isolect.evaluation import metrics
from isolect.translation.link import FLOAT_BITS, Link

DISTRACTORS = 99


def picture_scores(pictures: np.ndarray, wanted: np.ndarray, game: bool) -> dict[str, float]:
    """The loss of pictures y of samples x, and its parts: loss = anyway + scatter - signal.

    `anyway` is the loss of the listener's mean picture, which takes no message. Messages move the
    picture, which costs var(y), the `scatter`, and gains 2 cov(y, x), the `signal`.
    """
    y, x = (array.reshape(len(array), -1).astype(np.float64) for array in (pictures, wanted))
    loss, anyway = np.square(y - x).mean(), np.square(y.mean(axis=0) - x).mean()
    scatter = y.var(axis=0).mean()
    signal = anyway + scatter - loss
    scores = {
        "loss": loss,
        "psnr": metrics.psnr(loss),
        "shuffled_loss": anyway + scatter + signal / (len(x) - 1),
        "anyway": anyway,
        "scatter": scatter,
        "signal": signal,
    }
    if game:
        played = metrics.lewis_game(y, x, min(DISTRACTORS, len(x) - 1))
        scores |= {"lewis_accuracy": played.accuracy, "lewis_chance": played.chance}
    return scores


def message_scores(link: Link, message: Message, samples: np.ndarray, seed: int) -> dict:
    """Entropy-coded size, code use and topographic similarity; NaN where they do not apply."""
    indices = link.indices(message).numpy()
    scores = dict.fromkeys(
        ["coded_bits", "code_entropy", "perplexity", "topographic_similarity"], np.nan
    )
    if link.value_bits != FLOAT_BITS or not len(link.plain):
        parts = [indices, link.levels(message).numpy()] if len(link.plain) else [indices]
        scores["coded_bits"] = sum(map(metrics.entropy_coded_bits, parts))
    if indices.size:
        scores["code_entropy"] = metrics.code_entropy(indices)
        scores["perplexity"] = metrics.perplexity(indices)
    if len(samples) > 2:
        # On vectors for every channel: Hamming distances between long strings of indices saturate.
        similarity = metrics.topographic_similarity(samples, message.vectors.numpy(), seed=seed)
        scores["topographic_similarity"] = similarity
    return scores
