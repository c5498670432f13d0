"""Time each feature through each way in: python benchmarks/features.py

The small and the large input are made up here, so nothing was tuned to them.
"""

import re
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from training import OWN_NETWORKS

import isolect
from isolect.figures.render import render

INPUTS = {
    "small": (120, 3, (12, 18), 1),
    "large": (2000, 10, (32, 32), 3),
}  # n, classes, size, colours
JUNCTIONS = {"small": "traffic_easy", "large": "traffic_hard"}


def make_images(folder, count, classes, size, colours):
    """Smooth noise, finer from class to class."""
    random = np.random.default_rng(0)
    for number in range(count):
        kind = number % classes
        coarse = random.integers(256, size=(kind + 2, kind + 2, colours), dtype=np.uint8)
        (folder / str(kind)).mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(coarse.squeeze()).resize(size, Image.Resampling.BICUBIC)
        picture.save(folder / str(kind) / f"{number}.png")


def own_network(shape, settings):
    """Its strides round each side up to a multiple of 4, so the decoder's picture is resized."""
    encoder, decoder = OWN_NETWORKS["BatchNorm"](shape, settings)
    return encoder, decoder.append(torch.nn.Upsample(shape[:2]))


def measure(folder, junction):
    seconds = {}

    def timed(name, function, *arguments, **options):
        start = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name] = time.perf_counter() - start
        return result

    def command(line, name=None, cwd=folder / "study"):
        options = {"cwd": cwd, "check": True, "capture_output": True}
        timed(name or f"`{line}`", subprocess.run, line.split(), **options)

    data = timed("library: reading", isolect.read_dataset, folder / "images")
    split = timed("library: partition", isolect.overlap_partition, data.labels, 0.1)
    agents = timed("library: training, `vq32`", isolect.train_isolated, data.samples, split.train)
    timed(
        "library: cross-validation", isolect.cross_validate, agents, data.samples[split.validation]
    )
    timed("library: one handshake", isolect.handshake, agents[0], agents[1])
    message = agents[0].speak(data.samples)
    sent = timed("library: all messages to bytes", message.to_bytes)
    timed("library: and back", isolect.Message.from_bytes, sent, agents[0])
    isolect.register_network("own", own_network)
    for channel, changes in [
        *((name, {}) for name in ("fsq8", "rvq4", "gumbel1", "awgn10")),
        ("vq8", {"network": "own", "optimiser": "muon"}),
    ]:
        title = f"library: one agent, `{channel}`" + ", own network, Muon" * bool(changes)
        timed(title, isolect.train_isolated, data.samples, split.train[:1], channel, **changes)
    team = isolect.commnet_settings(junction, env_steps=100_000, evaluations=1)
    timed("library: CommNet, 100,000 steps", isolect.train_commnet, team)

    for name, agent in zip(("ann", "ben"), agents, strict=False):
        isolect.save_agent(agent, folder / name)
    for line in (
        "introduce ann -o hello",
        "accept hello ben -o translator",
        "speak ann images -o message",
        "listen ben message --translator translator -o heard",
    ):
        command(f"isolect {line}", f"`isolect {line.split()[0]}`", folder)
    command("isolect study images --out study", "`isolect study`", folder)
    command("isolect study images --out study", "`isolect study`, finished", folder)
    command("isolect verify")
    command("snakemake results/figures/fig5_data.pdf", "`snakemake`, finished target")
    jobs = Counter()
    for log in sorted((folder / "study/logs").rglob("*.log")):
        if done := re.search(r"Done: ([\d.]+) s CPU", log.read_text()):
            jobs[log.relative_to(folder / "study/logs").parts[0]] += float(done[1])
    seconds |= {f"the study's `{rule}` jobs, CPU": cpu for rule, cpu in jobs.items()}
    table = folder / "study/results/tables/fig5_data.parquet"
    timed(
        "library: Fig. 5", render, folder / "fig5.pdf", table, "isolect.figures.paper.overlap:draw"
    )

    subprocess.run(["isolect", "init", "project"], cwd=folder, check=True, capture_output=True)
    for name in ("results", "config.yaml"):
        (folder / "study" / name).replace(folder / "project" / name)
    command("dvc repro", "`dvc repro`, recording the study", folder / "project")
    command("dvc repro", "`dvc repro`, finished", folder / "project")
    return seconds


def main():
    torch.set_num_threads(2)
    columns = {}
    with tempfile.TemporaryDirectory() as scratch:
        warm = np.random.default_rng(0).integers(256, size=(16, 8, 8), dtype=np.uint8)
        pair = isolect.train_isolated(warm, [range(8), range(8, 16)], steps=1)  # loads the kernels
        isolect.handshake(*pair, anchors=4)
        isolect.train_commnet(isolect.commnet_settings("traffic_hard", "smoke"), progress=False)
        for name, shape in INPUTS.items():
            make_images(Path(scratch, name, "images"), *shape)
            columns[name] = measure(Path(scratch, name), JUNCTIONS[name])
    print("| Seconds | Small | Large |\n| --- | --- | --- |")
    for feature in columns["small"]:
        print(f"| {feature} | {columns['small'][feature]:.2g} | {columns['large'][feature]:.3g} |")


if __name__ == "__main__":
    main()
