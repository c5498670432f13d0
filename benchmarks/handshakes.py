"""The handshake between our own agents: its loss over their own, its bits and its time.

    python benchmarks/handshakes.py mnist --optimiser muon
    python benchmarks/handshakes.py mnist --budget-bits 100000

Each agent speaks to the next. Other datasets come from ISOLECT_DATA or a download.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch

import isolect
from isolect.agents.samples import to_unit


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--channels", nargs="+", default=["ae", "vq32"])
    parser.add_argument("--optimiser", default="adam")
    parser.add_argument("--agents", type=int, help="default: one for each class")
    parser.add_argument("--anchors", type=int)
    parser.add_argument("--budget-bits", type=int)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    torch.set_num_threads(1)
    data = isolect.load_dataset(given.dataset)
    split = isolect.overlap_partition(data.labels, 0.1, validation_per_class=50, seed=given.seed)
    held_out = data.samples[split.validation]
    wanted = to_unit(held_out).numpy().reshape(held_out.shape)
    for channel in given.channels:
        options = {"seed": given.seed, "optimiser": given.optimiser, "progress": False}
        agents = isolect.train_isolated(
            data.samples, split.train[: given.agents], channel, **options
        )
        rows = []
        for speaker, listener in zip(agents, [*agents[1:], agents[0]], strict=True):
            started = time.process_time()
            packet = isolect.introduce(speaker, given.anchors, given.seed, given.budget_bits)
            translate = isolect.handshake(packet, listener, progress=False)
            seconds, message = time.process_time() - started, speaker.speak(held_out)
            drawn = speaker.listen(message), listener.listen(translate(message.to_bytes()))
            own, loss = (np.square(pictures - wanted).mean() for pictures in drawn)
            rows.append({"own": own, "loss": loss, "bits": translate.bits, "seconds": seconds})
        mean = pd.DataFrame(rows).mean()
        print(
            f"{channel}: {mean.loss / mean.own:.2f} times the own loss of {mean.own:.4f}, "
            f"{mean.bits:,.0f} bits, {mean.seconds:.1f} CPU seconds a pair",
            flush=True,
        )


if __name__ == "__main__":
    main()
