import gzip
import hashlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from PIL import Image

import isolect
from isolect import IsolectError
from isolect import load_dataset as load_named
from isolect.data import files as fingerprints
from isolect.data.dataset import open_dataset
from isolect.data.experiment import split_dataset
from isolect.data.fetch import fetch_dataset
from isolect.data.lookup import BUNDLED, own_source, source
from isolect.data.registry import DATASETS
from isolect.data.sources import celeba, cifar10, fsdd, mnist, pendigits, retinopathy
from isolect.pipeline.keys import source_files


def digest(content):
    return hashlib.sha256(content).hexdigest()


def test_the_bundled_digits_are_mnists_test_split(tmp_path, monkeypatch):
    monkeypatch.setenv("ISOLECT_DATA", str(tmp_path / "nowhere"))
    planned = source("mnist", "laptop")
    fetch_dataset(tmp_path / "mnist", **planned.params, **planned.unkeyed)
    dataset = open_dataset(tmp_path / "mnist")
    assert dataset.samples.shape == (10000, 28, 28, 1)
    assert dataset.labels[:8].tolist() == [7, 2, 1, 0, 4, 1, 4, 9]
    published = [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert np.bincount(dataset.labels).tolist() == published
    assert not dataset.is_test.any()
    assert np.array_equal(load_named("mnist").samples, dataset.samples)


def test_paper_scale_never_falls_back_on_the_bundled_digits(tmp_path):
    planned = source("mnist", "paper", BUNDLED)
    with pytest.raises(IsolectError, match="has no train-images-idx3-ubyte"):
        fetch_dataset(tmp_path / "mnist", **planned.params, **planned.unkeyed)


def test_mnist_merges_its_splits_and_checks_them(lay_out):
    files = {
        "train-images-idx3-ubyte": bytes(16) + bytes([1] * 784 + [2] * 784),
        "train-labels-idx1-ubyte": bytes(8) + bytes([4, 2]),
        "t10k-images-idx3-ubyte": bytes(16) + bytes([3] * 784),
        "t10k-labels-idx1-ubyte": bytes(8) + bytes([4]),
    }
    pins = {name: digest(content) for name, content in sorted(files.items())}
    folder = lay_out({f"{name}.gz": gzip.compress(content) for name, content in files.items()})
    dataset = mnist.read(folder, pins)
    assert dataset.samples[:, 0, 0, 0].tolist() == [1, 2, 3]
    assert [dataset.classes[k] for k in dataset.labels] == ["4", "2", "4"]
    assert dataset.is_test.tolist() == [False, False, True]
    (folder / "t10k-labels-idx1-ubyte").write_bytes(bytes(9))
    with pytest.raises(
        IsolectError, match=r"t10k-labels-idx1-ubyte in .* is not the published data"
    ):
        mnist.read(folder, pins)


def test_cifar_reads_alike_packed_and_unpacked(lay_out, tmp_path):
    planes = np.zeros((3, 32, 32), np.uint8)
    planes[2, 0, 5] = 200
    batches = {"data_batch_1.bin": b"\x03" + planes.tobytes(), "test_batch.bin": bytes(3073)}
    pins = {name: digest(content) for name, content in batches.items()}
    unpacked = lay_out({f"cifar-10-batches-bin/{name}": batch for name, batch in batches.items()})
    with tarfile.open(tmp_path / "cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(unpacked / "cifar-10-batches-bin", "cifar-10-batches-bin")
    for path in (
        unpacked,
        unpacked / "cifar-10-batches-bin",
        tmp_path,
        tmp_path / "cifar-10-binary.tar.gz",
    ):
        dataset = cifar10.read(path, pins)
        assert np.argwhere(dataset.samples).tolist() == [[0, 0, 5, 2]]
        assert [dataset.classes[k] for k in dataset.labels] == ["cat", "airplane"]
        assert dataset.is_test.tolist() == [False, True]
    os.truncate(tmp_path / "cifar-10-binary.tar.gz", 100)
    with pytest.raises(IsolectError, match=r"cifar-10-binary.* Put a fresh copy"):
        cifar10.read(tmp_path / "cifar-10-binary.tar.gz", pins)


def test_pendigits_keeps_raw_rows(lay_out):
    files = {"pendigits.tra": b" 47,100, 8\n  0, 89, 2\n", "pendigits.tes": b"1,2,8\n3,4,2\n"}
    dataset = pendigits.read(lay_out(files), {name: digest(c) for name, c in files.items()})
    assert dataset.samples.tolist() == [[47, 100], [0, 89], [1, 2], [3, 4]]
    assert dataset.labels.tolist() == [1, 0, 1, 0]
    assert dataset.is_test.tolist() == [False, False, True, True]


def test_spoken_digits_are_on_a_fixed_scale(lay_out):
    files = {}
    for name, level in [("0_ann_4.wav", 0.5), ("7_ann_5.wav", 0.05)]:
        tone = io.BytesIO()
        soundfile.write(tone, level * np.sin(np.arange(4000) * np.pi / 4), 8000, format="WAV")
        files[name] = tone.getvalue()
    pin = digest(b"".join(name.encode() + wav for name, wav in files.items()))
    path = lay_out({f"top/recordings/{name}": wav for name, wav in files.items()}, "fsdd/all.zip")
    dataset = fsdd.read(path.parent, pin)
    loud, quiet = dataset.samples[:, ::-1, 16, 0].astype(int)
    # 1 kHz is 1000 mel, and band k is centred on (k + 1) x 2146 / 33 mel.
    assert loud.argmax() == quiet.argmax() == 14
    assert loud.max() == pytest.approx(255 * (80 - 6) / 80, abs=5)
    assert loud.max() - quiet.max() == pytest.approx(255 * 20 / 80, abs=1)
    assert dataset.is_test.tolist() == [True, False]
    with pytest.raises(IsolectError, match="not the published data"):
        fsdd.read(path, "0" * 64)


def test_celeba_takes_the_first_faces_of_each_group(lay_out, encode):
    rows, faces = ["24", "Young Bald Male Smiling "], {}
    for k in range(24):
        male, smiling, young = (1 if k & bit else -1 for bit in (4, 2, 1))
        rows.append(f"{k:06}.jpg {young} -1  {male} {smiling}")
        face = np.full((218, 178), 10 * k, np.uint8)
        face[:16] = face[-16:] = 255  # outside the central square
        faces[f"img_align_celeba/{k:06}.jpg"] = encode(face)
    lay_out(faces, "celeba/img_align_celeba.zip")
    folder = lay_out({"list_attr_celeba.txt": "\r\n".join(rows).encode()}, "celeba")
    dataset = celeba.read(folder, 2, 8)
    assert dataset.classes[5] == "male, not smiling, young"
    assert np.unique(dataset.samples[dataset.labels == 5]).tolist() == [50, 130]
    assert dataset.samples.shape == (16, 64, 64, 3)
    with pytest.raises(IsolectError, match="has 3 faces that are female, not smiling, older"):
        celeba.read(folder, 4, 8)
    assert dataset.notes == (
        "Without identity_CelebA.txt, a person may be in training and validation.",
    )
    people = "".join(f"{k:06}.jpg {k % 16}\n" for k in range(24))
    dataset = celeba.read(lay_out({"identity_CelebA.txt": people.encode()}, "celeba"), 2, 8)
    assert np.unique(dataset.samples[dataset.labels == 5]).tolist() == [50, 210]
    assert dataset.groups.tolist() == np.repeat(range(0, 16, 2), 2).tolist() and not dataset.notes


def test_celeba_takes_few_faces_of_a_person_and_never_parts_them(tmp_path, encode):
    # As in the real shards, rows are sorted by person, and people smile in some photographs.
    rows = [
        {"image": {"bytes": encode(np.array([[[person, k, 0]]], np.uint8))}, "celeb_id": person}
        | {"Male": person & 1 > 0, "Smiling": k & 1 > 0, "Young": person & 2 > 0}
        for person in range(60)
        for k in range(12)
    ]
    for k in range(2):
        pq.write_table(pa.Table.from_pylist(rows[k * 350 :][:350]), tmp_path / f"{k}.parquet")
    dataset = celeba.read(tmp_path, 12, 2)
    people, photographs, _ = dataset.samples[:, 0, 0].T
    assert np.bincount(people).tolist() == [2] * 48
    assert np.array_equal(
        dataset.labels, 4 * (people & 1) + 2 * (photographs & 1) + (people >> 1 & 1)
    )
    split = split_dataset(dataset, 0.7, 2)
    private = [np.setdiff1d(train, split.shared) for train in split.train]
    for one, other in combinations([split.validation, split.shared, *private], 2):
        assert not set(people[one]) & set(people[other])


def test_no_retina_or_copy_of_it_crosses_between_parts(lay_out, encode, monkeypatch):
    random = np.random.default_rng(0)
    sizes = {"No_DR": 70, "Mild": 20, "Moderate": 30, "Severe": 12, "Proliferate_DR": 15}
    files = {
        f"{grade}/{k}.png": encode(random.integers(0, 256, (8, 8, 3), np.uint8))
        for grade, count in sizes.items()
        for k in range(count)
    }
    for k in range(6):
        files[f"Mild/twin{k}.png"] = files[f"Mild/{k}.png"]
        files[f"Moderate/disputed{k}.png"] = files[f"No_DR/{k}.png"]
    resaved = np.array(Image.open(io.BytesIO(files["Severe/0.png"])))
    resaved[::2] ^= 1
    files["Severe/resaved.png"] = encode(resaved)
    path = lay_out(files, "retinopathy/aptos.zip").parent
    assert source("retinopathy", "laptop", path).info.note == "APTOS stand-in"
    monkeypatch.setitem(DATASETS["retinopathy"], "options", {"per_class": 40})
    for_users = isolect.load_dataset("retinopathy", path=path)
    dataset = retinopathy.read(path, 40)
    assert np.array_equal(for_users.samples, dataset.samples[dataset.copy_number == 0])
    assert len(set(dataset.groups)) == sum(sizes.values())
    assert len({sample.tobytes() for sample in dataset.samples}) == len(dataset.samples) - 12
    for copy in np.flatnonzero(dataset.copy_number)[::10]:
        centre = dataset.samples[[copy, dataset.groups[copy]], 8:56, 8:56]
        assert centre[0].mean() == pytest.approx(centre[1].mean(), rel=0.15)

    for seed, (overlap, shared) in enumerate([(0.115, 1), (0.5, 7), (0.9, 26), (0.99, 38)] * 3):
        split = split_dataset(dataset, overlap, 2, seed)
        private = [np.setdiff1d(train, split.shared) for train in split.train]
        assert [len(own) for own in private] == [40 - shared] * 5
        assert np.bincount(dataset.labels[split.shared]).tolist() == [shared] * 5
        assert not dataset.copy_number[split.validation].any()
        assert np.array_equal(split.validation, split_dataset(dataset, None, 2, seed).validation)
        for one, other in combinations([split.validation, split.shared, *private], 2):
            assert not set(dataset.groups[one]) & set(dataset.groups[other])
    with pytest.raises(IsolectError, match=r"too few source images.*validation_per_class"):
        split_dataset(dataset, 0.115, 9)


@pytest.mark.parametrize("name", ["mnist", "cifar10", "fsdd", "pendigits"])
def test_pinned_data_has_one_key_wherever_it_comes_from(name, tmp_path):
    assert source(name, "paper").params == source(name, "paper", tmp_path).params


def test_own_data_is_keyed_on_content_alone(lay_out, monkeypatch):
    folder = lay_out({"a/1.png": b"one", "b/2.png": b"two"})
    moved = shutil.copytree(folder, folder.with_name("moved"))
    (moved / ".DS_Store").write_bytes(b"clutter")
    os.utime(moved / "a/1.png", (5, 5))
    before = own_source(folder).params
    assert own_source(moved).params == before

    monkeypatch.setattr(fingerprints, "SETTLED_AFTER_NS", 0)
    assert own_source(moved).params == before  # and now remembered
    (moved / "a/1.png").write_bytes(b"eno")
    os.utime(moved / "a/1.png", (5, 5))
    (folder / "b").rename(folder / "c")
    assert len({str(p) for p in (before, own_source(moved).params, own_source(folder).params)}) == 3


def test_data_that_changed_after_planning_is_not_stored(tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("x,label\n1,a\n2,b\n")
    planned = own_source(table)
    table.write_text("x,label\n1,a\n3,b\n")
    with pytest.raises(IsolectError, match="changed after this run was planned"):
        fetch_dataset(tmp_path / "out", **planned.params, **planned.unkeyed)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", DATASETS)
def test_a_key_covers_no_other_reader_and_no_download_code(name):
    keyed = source_files("isolect.data.fetch", *source(name, "paper").code)
    readers = {m for m in keyed if ".sources." in m or ".own." in m or m.endswith("download")}
    assert readers == {DATASETS[name]["reader"].partition(":")[0]}


def test_planning_and_partitioning_import_little():
    script = (
        "import sys, isolect.data.lookup; assert 'numpy' not in sys.modules;"
        "import isolect.data.experiment;"
        "assert not {'torch', 'pandas', 'pyarrow', 'PIL', 'scipy'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_datasets_state_what_a_planner_needs(tmp_path):
    assert source("mnist", "laptop", folder=tmp_path).info.note == "bundled test split"
    assert source("mnist", "paper", folder=tmp_path).unkeyed["origin"]["path"] == str(
        tmp_path / "mnist"
    )
    assert [name for name in DATASETS if source(name, "laptop").info.all_overlaps] == ["mnist"]
    sizes = {name: source(name, "paper").info.sizes for name in DATASETS}
    assert [name for name in sizes if sizes[name]("laptop")] == ["celeba", "retinopathy"]
    assert list(sizes["cifar10"]("paper").values()) == [256, 1024, 256]
    assert list(sizes["celeba"]("paper").values()) == [128, 512, 64]
    assert own_source(tmp_path, size=64).info.sizes("laptop") == {"batch_size": 16}
    assert "not the paper's protocol" in own_source(tmp_path, parties=3).info.note


def test_a_key_holds_the_revision_of_a_download_but_no_mirror(monkeypatch):
    before = {name: source(name, "paper").params for name in ("celeba", "cifar10")}
    monkeypatch.setitem(DATASETS["celeba"]["download"], "revision", "another")
    monkeypatch.setitem(DATASETS["cifar10"]["download"], "mirrors", [])
    assert [source(name, "paper").params == was for name, was in before.items()] == [False, True]


def test_a_home_that_cannot_be_written_stops_no_reading(tmp_path, monkeypatch):
    (table := tmp_path / "table.csv").write_text("x,label\n1,a\n2,b\n")
    monkeypatch.delenv("XDG_CACHE_HOME")
    monkeypatch.setenv("HOME", str(table))  # unlike a mode, this stops root too
    monkeypatch.setattr(fingerprints, "SETTLED_AFTER_NS", 0)
    for planned in (own_source(table), source("mnist", "laptop")):
        fetch_dataset(tmp_path / "out", **planned.params, **planned.unkeyed)
    assert len(open_dataset(tmp_path / "out").samples) == 10000
    with pytest.raises(IsolectError, match=r"Not a directory.*XDG_CACHE_HOME"):
        load_named("pendigits")


def test_a_new_dataset_needs_only_a_reader_and_an_entry(lay_out, monkeypatch):
    entry = {"reader": "isolect.data.own.reader:read_dataset", "title": "New", "classes": 2}
    monkeypatch.setitem(DATASETS, "new", entry)
    with pytest.raises(IsolectError, match="no download"):
        load_named("new")
    folder = lay_out({"new/table.csv": b"x,label\n1,a\n2,b\n"})
    monkeypatch.setenv("ISOLECT_DATA", str(folder))
    assert load_named("new").samples.tolist() == [[1], [2]]


def test_a_misspelt_scale_does_not_give_the_bundled_copy():
    with pytest.raises(IsolectError, match="Unknown scale 'Paper'"):
        isolect.load_dataset("mnist", "Paper")
