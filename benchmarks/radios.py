"""The handshake between the learned radios of Pannacci et al. (arXiv:2510.04674).

    python benchmarks/radios.py RADIOS CIFAR10 --out docs/handshake_radios

RADIOS holds snr_S_seed_42.safetensors and snr_S_seed_43.safetensors for any S; docs/handshake.md
gives their layout. CIFAR10 is a folder as `isolect.load_dataset` takes it. Writes a CSV and a PNG.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

import isolect
from isolect.figures.style import BLUE, GREEN, INK, VERMILION, letter, panels, theme, tick_at

SIDE = 96
WIDTHS = (3, 16, 32, 32, 32, 16)
# (pilots, dB) of their best aligner on real pilots, read from their plots to about 0.2 dB.
PUBLISHED = {
    20: [(18, 35.8), (127, 37.2), (10_000, 40.1)],
    -10: [(18, 18.9), (127, 21.1), (10_000, 25.9)],
}
LINES = {
    ("refined", "public"): {"color": BLUE, "marker": "o"},
    ("refined", "real"): {"color": BLUE, "marker": "o", "ls": "--", "mfc": "white"},
    ("conv1", "real"): {"color": GREEN, "marker": "s", "ls": "--", "mfc": "white"},
    ("conv2", "real"): {"color": VERMILION, "marker": "^", "ls": "--", "mfc": "white"},
}


class UnitPower(nn.Module):
    def forward(self, latents: Tensor) -> Tensor:
        return latents * latents.square().mean(dim=(1, 2, 3), keepdim=True).rsqrt()


def load_radio(file: Path) -> isolect.Agent:
    encoder, decoder = nn.Sequential(), nn.Sequential()
    for layer in range(5):
        stride, (inputs, outputs) = 1 + (layer < 2), WIDTHS[layer : layer + 2]
        encoder.extend([nn.Conv2d(inputs, outputs, 5, stride, 2), nn.PReLU()])
        decoder.insert(0, nn.PReLU() if layer else nn.Sigmoid())
        decoder.insert(0, nn.ConvTranspose2d(outputs, inputs, 5, stride, 2, stride - 1))
    nn.ModuleDict({"encoder": encoder, "decoder": decoder}).load_state_dict(load_file(file))
    return isolect.Agent.from_modules(encoder.append(UnitPower()), decoder, (SIDE, SIDE, 3))


def enlarged(images: np.ndarray) -> Tensor:
    planes = torch.tensor(images).permute(0, 3, 1, 2) / 255
    return nn.functional.interpolate(planes, SIDE, mode="bilinear").permute(0, 2, 3, 1).clamp(0, 1)


def mean_psnr(listener: isolect.Agent, message: isolect.Message | Tensor, images: Tensor) -> float:
    errors = (torch.from_numpy(listener.listen(message)) - images).square().mean(dim=(1, 2, 3))
    return float(-10 * errors.log10().mean())


def measure(
    folder: Path, snr: int, test: Tensor, real: Tensor, cases: list[str]
) -> list[dict[str, object]]:
    """Each case is METHOD:SOURCE:ANCHORS[:EFFORT]."""
    speaker, listener = (load_radio(folder / f"snr_{snr}_seed_{s}.safetensors") for s in (42, 43))
    noise_std = (10 ** (-snr / 10) / 2) ** 0.5
    sent = speaker.speak(test).vectors
    heard = sent + noise_std * torch.randn(sent.shape, generator=torch.Generator().manual_seed(1))
    controls = {
        "matched": mean_psnr(speaker, heard, test),
        "unaligned": mean_psnr(listener, heard, test),
    }
    rows = []
    for case in cases:
        method, source, count, effort = [*case.split(":"), "1"][:4]
        shared = real[: int(count)] if source == "real" else None
        started = time.process_time()
        packet = isolect.introduce(speaker, int(count) if shared is None else shared)
        translate = isolect.handshake(
            packet, listener, shared, method, noise_std=noise_std, effort=float(effort)
        )
        seconds = time.process_time() - started
        row = {"snr": snr, "method": method, "source": source, "anchors": int(count)}
        row |= {"effort": float(effort), "psnr": mean_psnr(listener, translate(heard), test)}
        rows.append(row | {"seconds": seconds, "bits": translate.bits, **controls})
        print(rows[-1], flush=True)
    return rows


def draw(table: pd.DataFrame, file: Path) -> None:
    snrs = sorted(set(table["snr"]), reverse=True)
    figure, axes = panels(1, len(snrs), 3.1)
    for ax, snr in zip(axes[0], snrs, strict=True):
        rows = table[table["snr"] == snr].sort_values("anchors")
        for (method, source), look in LINES.items():
            own = rows[(rows["method"] == method) & (rows["source"] == source)]
            usual, longer = own[own["effort"] == 1], own[own["effort"] > 1]
            if len(usual):
                ax.plot(usual["anchors"], usual["psnr"], label=f"{method}, {source}", **look)
            for point in longer.itertuples():
                ax.plot(point.anchors, point.psnr, **look)
                ax.text(point.anchors * 1.25, point.psnr, f"effort {point.effort:g}", size=6.5)
        if snr in PUBLISHED:
            points = zip(*PUBLISHED[snr], strict=True)
            ax.plot(*points, "x", color=INK, markersize=5, label="published best, real")
        ax.axhline(rows["matched"].mean(), color=INK, ls=":", lw=1, label="matched pair")
        ax.set(xscale="log", title=f"SNR {snr} dB", xlabel="Anchors", ylabel="PSNR (dB)")
        tick_at(ax.xaxis, [*rows["anchors"], 1000, 10_000])
        ax.grid(axis="y")
        ax.set_ylim(top=rows["matched"].mean() + 0.6)
    letter(axes[0])
    figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(file, dpi=150)


def main() -> None:
    usual = [f"{method}:{source}:{count}" for method, source in LINES for count in (16, 128)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("radios", type=Path)
    parser.add_argument("cifar10", type=Path)
    parser.add_argument("--out", type=Path, default=Path("radios"))
    parser.add_argument("--snr", type=int, nargs="+", help="default: all in the folder")
    parser.add_argument("--cases", nargs="+", default=usual, help="METHOD:SOURCE:ANCHORS[:EFFORT]")
    parser.add_argument("--images", type=int, default=500, help="the first of the test images")
    given = parser.parse_args()
    snrs = given.snr or [int(f.name.split("_")[1]) for f in given.radios.glob("snr_*_seed_42.*")]
    if not snrs:
        parser.error(f"{given.radios} holds no snr_S_seed_42.safetensors")
    torch.set_num_threads(1)
    data = isolect.load_dataset("cifar10", path=given.cifar10)
    test = enlarged(data.samples[data.is_test][: given.images])
    real = enlarged(data.samples[~data.is_test][: max(int(c.split(":")[2]) for c in given.cases)])
    rows = [row for snr in snrs for row in measure(given.radios, snr, test, real, given.cases)]
    # Earlier runs' other cases stay, so that a table can be built in parts.
    file = given.out.with_suffix(".csv")
    table = pd.concat([*([pd.read_csv(file)] if file.exists() else []), pd.DataFrame(rows)])
    table = table.drop_duplicates(["snr", "method", "source", "anchors", "effort"], keep="last")
    table.round(2).to_csv(file, index=False)
    with theme():
        draw(table, given.out.with_suffix(".png"))


if __name__ == "__main__":
    main()
