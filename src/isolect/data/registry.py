"""The named datasets, and how a planner asks for any source. Imports no NumPy.

Task keys leave this module out, so all that can change a number travels in `Source.params`.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from isolect.data.files import open_unpacked
from isolect.data.fingerprint import cache_folder, fingerprint
from isolect.errors import IsolectError
from isolect.storage import PathLike

BUNDLED = Path(__file__).parent / "bundled"
PINNED = "pinned"  # the reader checks the content against its `sha256` option
PUBLISHED = "published"  # whatever the download's own checks accept


@dataclass(frozen=True)
class DatasetInfo:
    module: str  # has read(path, **options) -> Dataset
    title: str
    classes: int | None  # one agent each; None until a user's own data is read
    latent_dim: int = 64  # the paper's M, L and batch size, where it has the dataset
    codebook_size: int = 512
    batch_size: int = 256
    note: str = ""  # what figures must say about the data
    options: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Source:
    """The arguments of `isolect.data.fetch:fetch_dataset`, sorted as a task needs them."""

    info: DatasetInfo
    params: dict[str, Any]
    unkeyed: dict[str, Any]  # this machine's paths
    code: tuple[str, ...]


_MNIST_TEST = {
    "t10k-images-idx3-ubyte": "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
    "t10k-labels-idx1-ubyte": "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
}
_MNIST_TRAIN = {
    "train-images-idx3-ubyte": "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
    "train-labels-idx1-ubyte": "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
}
_CIFAR10 = {
    "data_batch_1.bin": "cee916563c9f80d84e3cc88e17fdc0941787f1244f00a67874d45b261883ada5",
    "data_batch_2.bin": "a591ca11fa1708a91ee40f54b3da4784ccd871ecf2137de63f51ada8b3fa57ed",
    "data_batch_3.bin": "bbe8596564c0f86427f876058170b84dac6670ddf06d79402899d93ceea26f67",
    "data_batch_4.bin": "014e562d6e23c72197cc727519169a60359f5eccd8945ad5a09d710285ff4e48",
    "data_batch_5.bin": "755304fc0b379caeae8c14f0dac912fbc7d6cd469eb67a1029a08a39453a9add",
    "test_batch.bin": "8e2eb146ae340b09e24670f29cabc6326dba54da8789dab6768acf480273f65b",
}
_PENDIGITS = {
    "pendigits.tes": "8bd03229c5c5291fefe43e45465dd948d2645bf23328b9d993e0b777666b2015",
    "pendigits.tra": "e2b9eb9f0d0467e2b64a4816a3420edf2b8043447576f4b84337aba44a9f97d3",
}
_FSDD = "45a9b976ba3397a2fd5c70a9f2e43c34f442a3a6be47392ecfc41174b678f37e"

DATASETS = {
    "mnist": DatasetInfo(
        "isolect.data.sources.mnist", "MNIST", 10, options={"sha256": _MNIST_TRAIN | _MNIST_TEST}
    ),
    "cifar10": DatasetInfo(
        "isolect.data.sources.cifar10", "CIFAR-10", 10, 256, 1024, options={"sha256": _CIFAR10}
    ),
    "celeba": DatasetInfo(
        "isolect.data.sources.celeba", "CelebA", 8, 128, 512, 64, options={"per_class": 1000}
    ),
    "retinopathy": DatasetInfo(
        "isolect.data.sources.retinopathy",
        "Diabetic retinopathy",
        5,
        128,
        512,
        64,
        options={"per_class": 1000},
    ),
    "fsdd": DatasetInfo(
        "isolect.data.sources.fsdd", "Spoken digits", 10, batch_size=64, options={"sha256": _FSDD}
    ),
    "pendigits": DatasetInfo(
        "isolect.data.sources.pendigits", "Pen digits", 10, options={"sha256": _PENDIGITS}
    ),
}

_FILES = {  # what a local folder holds
    "mnist": "MNIST's four *-ubyte.gz files",
    "cifar10": "cifar-10-binary.tar.gz",
    "celeba": "img_align_celeba.zip and list_attr_celeba.txt",
    "retinopathy": "a zip with one folder of images per grade",
    "fsdd": "a zip of FSDD's recordings",
    "pendigits": "pendigits.tra and pendigits.tes",
}


def source(name: str, scale: str, path: PathLike | None = None) -> Source:
    """A named dataset: from `path`, else from ISOLECT_DATA/name, else downloaded.

    Below paper scale, MNIST is the bundled test split unless `path` is given.
    """
    if name not in DATASETS:
        raise IsolectError(
            f"Unknown dataset {name!r}. Use one of {', '.join(DATASETS)}, "
            "or give the path of your own data."
        )
    info = DATASETS[name]
    if name == "mnist" and scale != "paper" and path is None:
        info = replace(info, note="bundled test split", options={"sha256": _MNIST_TEST})
        return _source(info, PINNED, {"bundled": True})
    if path is None and (root := os.environ.get("ISOLECT_DATA")):
        path = Path(root, name)
    if path is None:
        return _source(info, PINNED if "sha256" in info.options else PUBLISHED, {"download": name})
    local = Path(path).expanduser().absolute()
    if "sha256" in info.options:
        return _source(info, PINNED, {"path": str(local), "name": name})
    if not local.exists():
        raise _absent(name, local)
    info = replace(info, note=_local_note(name, local))
    return _source(info, fingerprint(local), {"path": str(local), "name": name})


def own_source(
    path: PathLike, *, label: str | None = None, size: int | None = None, title: str = "Own data"
) -> Source:
    """A user's own data, as `isolect.read_dataset(path, label=label, size=size)` reads it."""
    local = Path(path).expanduser().absolute()
    options = {"label": label, "size": size}
    info = DatasetInfo("isolect.data.own.reader", title, None, batch_size=64, options=options)
    return _source(info, fingerprint(local), {"path": str(local)})


def _source(info: DatasetInfo, content: str, origin: dict[str, Any]) -> Source:
    params = {"reader": info.module, "options": dict(info.options), "fingerprint": content}
    return Source(info, params, {"origin": origin}, (info.module,))


def _local_note(name: str, path: Path) -> str:
    """Local faces or retinas need not be the ones that a download would give."""
    if name == "retinopathy":
        with open_unpacked(path) as files:
            if any("No_DR" in file.split("/") for file in files):  # APTOS's word for Healthy
                return "APTOS stand-in"
    return "local copy"


def _absent(name: str, path: Path) -> IsolectError:
    return IsolectError(
        f"{path} does not exist. Put {_FILES.get(name, 'its files')} in it, or name no path "
        "and unset ISOLECT_DATA to download them."
    )


@contextmanager
def provide(origin: Mapping[str, Any], content: str) -> Iterator[Path]:
    """Yield the path of a source's files, and make sure that they are the planned ones."""
    if "download" in origin:
        from isolect.data.download import download

        yield download(origin["download"], cache_folder())
        return
    path = BUNDLED if "bundled" in origin else Path(origin["path"])
    if "name" in origin and not path.exists():
        raise _absent(origin["name"], path)
    yield path
    if content != PINNED and fingerprint(path) != content:
        raise IsolectError(f"{path} changed after this run was planned. Run the command again.")
