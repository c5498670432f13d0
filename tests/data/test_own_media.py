import io
import json
import os
import struct
import unicodedata
import zipfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from PIL import Image

from isolect import IsolectError, read_dataset
from isolect.data.own import media

GREY = np.random.default_rng(0).integers(0, 256, (6, 7, 10), np.uint8)
COLOUR = np.random.default_rng(1).integers(0, 256, (6, 7, 10, 3), np.uint8)
CLASSES = ("café au lait", "thé")
LABELS = [0, 0, 0, 1, 1, 1]


@pytest.fixture
def files(encode):
    return {f"{CLASSES[LABELS[k]]}/{k}.png": encode(image) for k, image in enumerate(GREY)}


def assert_clean(dataset, images=GREY):
    assert np.array_equal(dataset.samples, images.reshape(6, 7, 10, -1))
    assert dataset.samples.dtype == np.uint8
    assert dataset.classes == CLASSES
    assert dataset.labels.tolist() == LABELS


def turned(pixels):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise for display
    return np.rot90(pixels), {"exif": exif}


FORMS = {
    "rgb": lambda p: (Image.fromarray(p).convert("RGB"), {}),
    "rgba": lambda p: (Image.fromarray(p).convert("RGBA"), {}),
    "grey with alpha": lambda p: (Image.fromarray(p).convert("LA"), {}),
    "palette": lambda p: (Image.fromarray(p).convert("P"), {}),
    "16-bit": lambda p: (p.astype(np.uint16) * 257, {}),
    "12-bit": lambda p: (p.astype(np.uint16) * 16, {}),
    "big-endian tiff": lambda p: ((p.astype(np.uint16) * 257).astype(">u2"), {"format": "TIFF"}),
    "16-bit negative": lambda p: (
        ~(p.astype(np.uint16) * 257),
        {"format": "TIFF", "tiffinfo": {262: 0}},
    ),
    "bmp": lambda p: (p, {"format": "BMP"}),
    "gif named png": lambda p: (p, {"format": "GIF"}),
    "pgm": lambda p: (p, {"format": "PPM"}),
    "16-bit pgm": lambda p: (p.astype(np.uint16) * 257, {"format": "PPM"}),
    "lzw tiff": lambda p: (p, {"format": "TIFF", "compression": "tiff_lzw"}),
    "lossless webp": lambda p: (p, {"format": "WEBP", "lossless": True}),
    "larger": lambda p: (p.repeat(2, 0).repeat(3, 1), {}),
    "exif": turned,
}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_reads_the_same_in_every_form(form, files, lay_out, encode):
    image, options = FORMS[form](GREY[4])
    assert_clean(read_dataset(lay_out({**files, "thé/4.png": encode(image, **options)})))


def test_turned_photographs_are_upright(lay_out, encode):
    photo = np.zeros((16, 32), np.uint8)
    photo[:8, :8] = 255
    pixels, options = turned(photo)
    content = encode(pixels, "JPEG", **options)
    samples = read_dataset(lay_out({"a/1.JPG": content, "b/1.Jpeg": content})).samples
    assert np.array_equal(samples[0, ..., 0] > 127, photo > 127)


def test_transparency_becomes_white_and_one_colour_image_makes_all_colour(files, lay_out, encode):
    sticker = np.zeros((7, 10, 4), np.uint8)
    sticker[0] = (200, 0, 0, 255)
    samples = read_dataset(lay_out({**files, "thé/5.png": encode(sticker)})).samples
    assert samples[5, :2, 0].tolist() == [[200, 0, 0], [255, 255, 255]]
    assert np.array_equal(samples[0, ..., 2], GREY[0])


@pytest.mark.parametrize(("size", "shape"), [(None, (16, 32)), (50, (25, 50)), (256, (60, 120))])
def test_images_shrink_in_proportion_and_never_grow(size, shape, lay_out, encode):
    content = encode(np.zeros((60, 120), np.uint8))
    path = lay_out({"a/1.png": content, "b/1.png": content})
    assert read_dataset(path, size=size).samples.shape == (2, *shape, 1)


def test_one_odd_image_does_not_set_the_shape_for_all(lay_out, encode):
    shapes = [(2, 30), (20, 18), (21, 17), (22, 19), (300, 4)]
    files = {f"{k % 2}/{k}.png": encode(np.zeros(s, np.uint8)) for k, s in enumerate(shapes)}
    assert read_dataset(lay_out(files)).samples.shape == (5, 21, 18, 1)


@pytest.mark.parametrize("name", ["my data", "my data.zip"])
def test_clutter_wrappers_and_spelling_change_nothing(name, files, lay_out):
    messy = {
        "all/" + unicodedata.normalize("NFD", name).replace(".png", ".PNG"): content
        for name, content in reversed(files.items())
    }
    clutter = ["all/.DS_Store", "__MACOSX/all/thé/._3.png", "all/thé/Thumbs.db", "all/.git/x.png"]
    dataset = read_dataset(lay_out(messy | dict.fromkeys([*clutter, "README.txt"], b"x"), name))
    assert_clean(dataset)
    assert dataset.notes == ("Passed over, as neither images nor recordings: 'README.txt'.",)


def test_a_zip_with_unmarked_utf8_names_keeps_its_accents(files, lay_out):
    path = lay_out({name.replace("é", "##"): content for name, content in files.items()}, "a.zip")
    raw = path.read_bytes().replace(b"caf##", "café".encode()).replace(b"th##", "thé".encode())
    path.write_bytes(raw)
    assert_clean(read_dataset(path))


def test_train_and_test_folders_are_not_taken_for_classes(files, lay_out):
    moved = {f"{'test' if '0' in n or '3' in n else 'train'}/{n}": c for n, c in files.items()}
    dataset = read_dataset(lay_out(moved))
    assert dataset.classes == CLASSES
    assert np.array_equal(dataset.samples[dataset.labels == 1, ..., 0], GREY[3:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: {**f, "thé/4.png": f["thé/4.png"][:80]}, r"thé/4\.png .* is damaged"),
        (lambda f: {**f, "thé/9.png": b""}, r"thé/9\.png .*not an image"),
        (lambda f: {**f, "loose.png": f["thé/4.png"]}, "'loose.png' outside any class"),
        (lambda f: {**f, "thé/9.HEIC": b"x"}, "9.HEIC', in a format that is not read"),
        (lambda f: {**f, "thé/9.wav": b"x"}, "mixes images"),
        (lambda f: {n: c for n, c in f.items() if "thé" in n}, "only one class, 'thé'"),
        (lambda f: {f"{k}/1.png": b"" for k in range(101)}, "101 classes, over the limit of 100"),
        (lambda f: {"notes.txt": b""}, "holds no images"),
    ],
)
def test_a_bad_folder_names_the_file(change, message, files, lay_out):
    with pytest.raises(IsolectError, match=message):
        read_dataset(lay_out(change(files)))


def test_too_many_pixels_are_refused(files, lay_out, encode, monkeypatch):
    huge = encode(Image.new("1", (8001, 8000)))
    with pytest.raises(IsolectError, match=r"9\.png .* limit of 64,000,000 pixels"):
        read_dataset(lay_out({**files, "thé/9.png": huge}, "huge"))
    monkeypatch.setattr(media, "MOST_VALUES", 419)
    with pytest.raises(IsolectError, match=r"420 pixel values .* Lower --size"):
        read_dataset(lay_out(files))


def test_a_cut_off_zip_is_refused(files, lay_out):
    os.truncate(path := lay_out(files, "a.zip"), 500)
    with pytest.raises(IsolectError, match="complete copy"):
        read_dataset(path)


def chirp(rate, channels=1, **options):
    time = np.arange(rate // 2) / rate
    signal = 0.3 * np.sin(2 * np.pi * (300 + 2000 * time) * time) * np.hanning(len(time))
    frames = np.outer(signal, [1] if channels == 1 else [1.5, 0.5])
    soundfile.write(file := io.BytesIO(), frames, rate, **{"format": "WAV", **options})
    return file.getvalue()


def without_length(flac):
    """As an encoder that writes to a pipe leaves it: zero in the 36 bits for its length."""
    return flac[:21] + bytes([flac[21] & 0xF0, 0, 0, 0, 0]) + flac[26:]


@pytest.mark.parametrize(
    "options", [{"subtype": "GSM610"}, {"subtype": "ULAW"}, {"format": "OGG"}, {"format": "MP3"}]
)
def test_lossy_recordings_keep_their_pitch(options, lay_out):
    files = {"a/1.wav": chirp(8000), "b/1.wav": chirp(8000, **options)}
    clean, found = read_dataset(lay_out(files)).samples[:, :, 8:24, 0].argmax(axis=1)
    assert np.abs(clean - found).max() <= 1


@pytest.mark.parametrize(
    "other",
    [
        chirp(8000),
        chirp(44100, 2),
        chirp(48000, subtype="PCM_24"),
        chirp(22050, subtype="FLOAT"),
        chirp(16000, format="FLAC"),
        chirp(16000, format="AIFF"),
        chirp(16000, format="WAVEX"),
        without_length(chirp(16000, format="FLAC")),
    ],
    ids=range(8),
)
def test_a_recording_reads_the_same_in_every_form(other, lay_out):
    clean, found = read_dataset(lay_out({"a/1.wav": chirp(16000), "b/1.WAV": other})).samples
    assert clean.shape == (32, 32, 1)
    assert clean[:, 8].argmax() > clean[:, 24].argmax()  # the pitch rises, and high is up
    assert np.abs(clean.astype(int) - found).max() <= 1


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (chirp(8000)[:3000], "cut off"),
        (b"text", "damaged"),
        (b"", "damaged"),
        (chirp(8000, format="FLAC")[:900], "(damaged|cut off)"),
        (chirp(200, format="FLAC")[:42], "(damaged|cut off)"),
    ],
    ids=range(5),
)
def test_a_bad_recording_is_named(content, message, lay_out):
    with pytest.raises(IsolectError, match=rf"b/1\.wav .* {message}"):
        read_dataset(lay_out({"a/1.wav": chirp(8000), "b/1.wav": content}))


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (GREY, GREY),
        (GREY[..., None].astype(np.int64), GREY),
        (GREY.astype(np.uint16) * 257, GREY),
        (GREY.astype(np.float16), GREY),
        (GREY // 16 * 1.0, GREY // 16),
        (GREY > 127, 255 * (GREY > 127)),
        (COLOUR / 255, COLOUR),
        (COLOUR.transpose(0, 3, 1, 2), COLOUR),
        (np.concatenate([COLOUR, np.full((6, 7, 10, 1), 255, np.uint8)], axis=3), COLOUR),
    ],
)
def test_arrays_read_the_same_in_every_form(images, expected, tmp_path):
    labels = np.array([[CLASSES[k].encode()] for k in LABELS])
    np.savez(tmp_path / "a.npz", images=images, labels=labels)
    assert_clean(read_dataset(tmp_path / "a.npz"), expected)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GREY, "y": LABELS}, "no array 'images', only 'x', 'y'"),
        ({"images": GREY, "labels": LABELS[1:]}, "6 images but labels of shape"),
        ({"images": GREY, "labels": np.array(LABELS, object)}, "Nothing is unpickled"),
        ({"images": GREY / 255 - 0.5, "labels": LABELS}, "scaled to 0..1"),
        ({"images": GREY * np.nan, "labels": LABELS}, "see image 0"),
        ({"images": GREY.reshape(6, -1), "labels": LABELS}, r"shape \(6, 70\)"),
        ({"images": GREY, "labels": [0, 1, np.nan] * 2}, "Image 2 of .* has no label"),
    ],
)
def test_bad_arrays_are_named(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(IsolectError, match=message):
        read_dataset(tmp_path / "a.npz")


def hub_shard(contents, labels, column="image"):
    features = {"label": {"_type": "ClassLabel", "names": CLASSES[::-1]}}
    table = pa.table(
        {column: [{"bytes": content, "path": "x"} for content in contents], "label": labels},
        metadata={"huggingface": json.dumps({"info": {"features": features}})},
    )
    pq.write_table(table, file := io.BytesIO())
    return file.getvalue()


def test_hugging_face_shards_read_as_the_folder_does(files, lay_out):
    contents = list(files.values())
    shards = {
        "data/train-0.parquet": hub_shard(contents[:4], [1, 1, 1, 0]),
        "data/train-1.parquet": hub_shard(contents[4:], [0, 0]),
    }
    assert_clean(read_dataset(lay_out(shards)))
    for shard, message in [
        (hub_shard(contents[4:], [0, -1]), r"Row 2 of data/train-1\.parquet .* has no label"),
        (hub_shard([contents[4], None], [0, 0]), r"Row 2 of data/train-1.* holds no file's bytes"),
        (hub_shard([contents[4], b"x"], [0, 0]), r"Row 2 of data/train-1.* is damaged"),
        (hub_shard(contents[4:], [0, 0])[:-9], "not a whole Parquet file"),
    ]:
        with pytest.raises(IsolectError, match=message):
            read_dataset(lay_out({**shards, "data/train-1.parquet": shard}))


def test_hugging_face_recordings_read_as_the_folder_does(lay_out):
    clips = {"a/1.wav": chirp(8000), "b/1.wav": chirp(4000)}
    shard = lay_out({"a.parquet": hub_shard(clips.values(), [0, 1], "audio")}, "hub") / "a.parquet"
    assert np.array_equal(read_dataset(shard).samples, read_dataset(lay_out(clips)).samples)


@pytest.fixture
def read_layout(lay_out, encode):
    """Two images in each of the folders."""

    def read_layout(folders, **options):
        names = [f"{folder}/{k}.png" for folder in folders.split() for k in range(2)]
        files = {name: encode(np.full((2, 2), k, np.uint8)) for k, name in enumerate(names)}
        return read_dataset(lay_out(files), **options)

    return read_layout


@pytest.mark.parametrize(
    ("folders", "classes", "count", "note"),
    [
        (
            "seg_train/a seg_train/b seg_train/c seg_test/a seg_test/b seg_test/c",
            "abc",
            12,
            "merged",
        ),
        ("train/a train/b train/c eval/a eval/b eval/c", "abc", 12, "merged"),
        ("训练/a 训练/b 训练/c 测试/a 测试/b", "abc", 10, "merged"),
        ("train/a train/b held/a held/b rest/a rest/b", "ab", 12, "merged"),
        ("train/a train/b test/c", "abc", 6, "merged"),
        (
            "x_train/x_train/a x_train/x_train/b x_test/a x_test/b x_pred/x_pred",
            "ab",
            8,
            "in no class",
        ),
        ("all/train/a all/train/b all/test", "ab", 4, "in no class"),
        ("a/train a/test b/train b/test", "ab", 8, None),
        ("a/images b/images", "ab", 4, None),
        ("a/a b/b", "ab", 4, None),
        ("train/a/images train/b/images val/a val/b", "ab", 8, "merged"),
        ("a/tabby a/siamese b/pug b/collie", "ab", 8, None),
        ("a/day a/night b/day b/night c/day c/night", "abc", 12, "If those are the classes"),
        ("a/day a/night b/day b/night c", "abc", 10, "If those are the classes"),
        ("bus train", ("bus", "train"), 4, None),
        ("1 1.0 2", ("1", "1.0", "2"), 6, "look alike"),
    ],
)
def test_classes_are_found_by_the_folders_structure(folders, classes, count, note, read_layout):
    dataset = read_layout(folders)
    assert dataset.classes == tuple(classes) and len(dataset.samples) == count
    assert note in " ".join(dataset.notes) if note else not dataset.notes


def test_naming_one_class_settles_a_layout_with_two_readings(read_layout):
    folders = "cat/day cat/night dog/day dog/night"
    assert "--label" in read_layout(folders).notes[0]
    assert read_layout(folders, label="dog").classes == ("cat", "dog")
    assert read_layout(folders, label="day").classes == ("day", "night")
    with pytest.raises(IsolectError, match="none is called 'fox'"):
        read_layout(folders, label="fox")


def test_flat_splits_are_no_classes_but_can_be_dealt_to_parties(read_layout):
    with pytest.raises(IsolectError, match=r"look like splits.*--no-labels"):
        read_layout("train test val")
    dataset = read_layout("train test val", parties=2)
    assert dataset.classes == ("party 1", "party 2")
    assert np.bincount(dataset.labels).tolist() == [3, 3]
    assert "not the paper's protocol" in dataset.notes[0]


def test_every_kind_of_source_can_do_without_labels(files, lay_out, tmp_path):
    np.savez(tmp_path / "a.npz", images=GREY)
    pq.write_table(pa.table({"image": list(files.values())}), tmp_path / "a.parquet")
    flat = lay_out({name[-5:]: content for name, content in files.items()}, "flat.zip")
    for path in (tmp_path / "a.npz", tmp_path / "a.parquet", flat):
        assert np.array_equal(read_dataset(path, parties=2).samples[..., 0], GREY)
        with pytest.raises(IsolectError, match="--no-labels"):
            read_dataset(path)


def test_an_empty_class_folder_is_named(files, lay_out):
    (lay_out(files) / "cocoa").mkdir()
    with zipfile.ZipFile(packed := lay_out(files, "a.zip"), "a") as archive:
        archive.mkdir("cocoa")
    for path in (lay_out(files), packed):
        assert read_dataset(path).notes == ("Folders that hold no samples: 'cocoa'.",)


def test_a_saturated_pixel_does_not_turn_the_set_black(lay_out, encode, tmp_path):
    deep, expected = GREY.astype(np.uint16) * 4, GREY.copy()
    deep[4, 2, 3], expected[4, 2, 3] = 65535, 255
    np.savez(tmp_path / "a.npz", images=deep, labels=[CLASSES[k] for k in LABELS])
    folder = lay_out({f"{CLASSES[LABELS[k]]}/{k}.png": encode(d) for k, d in enumerate(deep)})
    for path, name in ((folder, "thé/4.png"), (tmp_path / "a.npz", "Image 4")):
        assert_clean(dataset := read_dataset(path), expected)
        assert dataset.notes[-1].endswith(f"became white: 1, such as {name}.")
    (folder / "thé/4.png").write_bytes(encode(GREY[4].astype(np.uint16) * 257))
    assert "nearly black beside thé/4.png," in read_dataset(folder).notes[0]


def deep_colour_png(pixels):
    """Pillow cannot write these."""
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 16, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    chunks = (b"IHDR" + header, b"IDAT" + rows, b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


def test_16_bit_colour_is_read_unless_it_would_be_black(lay_out):
    def read(factor):
        deep = enumerate(COLOUR.astype(int) * factor)
        return read_dataset(
            lay_out({f"{CLASSES[LABELS[k]]}/{k}.png": deep_colour_png(d) for k, d in deep})
        )

    assert_clean(read(257), COLOUR)
    with pytest.raises(IsolectError, match=r"\.png .* use 12 bits or fewer"):
        read(16)


# What each orientation stores, for a picture p that is upright when shown.
STORED = [
    *(lambda p: p, np.fliplr, lambda p: np.rot90(p, 2), np.flipud),
    *(np.transpose, np.rot90, lambda p: np.rot90(p, 2).T, lambda p: np.rot90(p, -1)),
]


@pytest.mark.parametrize(
    "options", [{}, {"format": "TIFF"}, {"format": "TIFF", "compression": "tiff_lzw"}]
)
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_upright(orientation, options, lay_out, encode):
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode(STORED[orientation - 1](GREY[0]), exif=exif, **options)
    samples = read_dataset(lay_out({"a/1.tif": content, "b/1.tif": content})).samples
    assert np.array_equal(samples[0, ..., 0], GREY[0])


def test_an_animation_gives_its_first_frame(files, lay_out, encode):
    moving = encode(GREY[4], "GIF", save_all=True, append_images=[Image.fromarray(GREY[0])])
    assert_clean(dataset := read_dataset(lay_out({**files, "thé/4.png": moving})))
    assert dataset.notes == ("Animations read by their first frame: 1, such as thé/4.png.",)


def test_a_minute_is_the_longest_recording(lay_out):
    def silence(frames):
        soundfile.write(file := io.BytesIO(), np.zeros(frames), 100, format="FLAC")
        return without_length(file.getvalue())

    with pytest.raises(IsolectError, match=r"b/1\.flac .* longer than the limit of 60 s"):
        read_dataset(lay_out({"a/1.flac": silence(6000), "b/1.flac": silence(6001)}))
