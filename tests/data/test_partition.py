import hashlib
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect import IsolectError, load_dataset, overlap_partition, scale_table
from isolect.data.dataset import Dataset, duplicate_groups, open_dataset, save_dataset
from isolect.data.experiment import load_experiment, partition_dataset, split_dataset
from isolect.data.summary import describe

LABELS = np.repeat(np.arange(10), 1050)
# By hand, for P = 1000 and m = 10: s = 1000 p / (10 - 9 p), rounded.
SHARED = {0: 0, 0.05: 5, 0.1: 11, 0.2: 24, 0.3: 41, 0.4: 62, 0.5: 91, 0.6: 130, 0.7: 189}
SHARED |= {0.8: 286, 0.9: 474, 0.95: 655, 0.99: 908, 1: 1000}


@pytest.mark.parametrize(("overlap", "shared"), SHARED.items())
def test_each_class_shares_what_eq_4_says(overlap, shared):
    split = overlap_partition(LABELS, overlap, 50, 0)
    for own, train in enumerate(split.train):
        expected = [1000 if k == own else shared for k in range(10)]
        assert np.bincount(LABELS[train], minlength=10).tolist() == expected
        assert not np.intersect1d(train, split.validation).size
    assert np.array_equal(np.intersect1d(*split.train[:2]), split.shared)
    assert split.overlap_reached == pytest.approx(10 * shared / (1000 + 9 * shared))
    assert split.overlap_reached == pytest.approx(overlap, abs=0.005)


def test_validation_follows_the_seed_and_not_the_overlap():
    low, high = (overlap_partition(LABELS, p, 50, 3).validation for p in (0.05, 0.9))
    assert np.array_equal(low, high)
    assert np.bincount(LABELS[low]).tolist() == [50] * 10
    assert not np.array_equal(low, overlap_partition(LABELS, 0.05, 50, 4).validation)


@pytest.mark.parametrize("kind", [list, np.array, pd.Series, pd.Categorical])
def test_text_labels_come_sorted_and_cut_to_the_smallest(kind):
    labels = ["pear"] * 30 + ["apple"] * 10 + ["fig"] * 20
    split = overlap_partition(kind(labels), 0)
    assert [[labels[i] for i in train] for train in split.train] == [
        ["apple"] * 8,
        ["fig"] * 8,
        ["pear"] * 8,
    ]
    assert len(split.validation) == 6


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 999), st.integers(2, 5), st.floats(0.1, 1), st.integers(1, 6), st.booleans())
def test_no_group_is_ever_parted(seed, classes, overlap, held, conflicting):
    random = np.random.default_rng(seed)
    groups = random.integers(0, 40 * classes, 120 * classes)
    labels = groups % classes
    if conflicting:
        labels[::9] = random.integers(0, classes, len(labels[::9]))
    split = overlap_partition(labels, overlap, held, seed, groups=groups)
    private = [np.setdiff1d(train, split.shared) for train in split.train]
    for one, other in combinations([split.validation, split.shared, *private], 2):
        assert not set(groups[one]) & set(groups[other])
    assert split.overlap_reached == pytest.approx(overlap, rel=1 / 3)
    assert np.bincount(labels[split.validation]).tolist() == [held] * classes
    assert all(set(labels[own]) <= {k} for k, own in enumerate(private))
    assert len({(labels[train] == k).sum() for k, train in enumerate(split.train)}) == 1


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (LABELS, {"overlap": 1.5}, "from 0 to 1"),
        (LABELS, {"overlap": float("nan")}, "from 0 to 1"),
        (LABELS, {"validation_per_class": 0}, "1 or more"),
        (LABELS, {"seed": -1}, "0 or more"),
        (LABELS, {"groups": [1, 2]}, "one per sample"),
        (["a"] * 9, {}, "two classes or more"),
        ([], {}, "two classes or more"),
        (["a"] * 9 + ["b"] * 2, {}, "Class 'b' is too small"),
        ([0, 1, float("nan")], {}, r"labels\[2\] is missing"),
        (["a", None], {}, "missing values"),
        (np.eye(3), {}, "one value per sample"),
    ],
)
def test_bad_input_names_its_cause(labels, options, message):
    with pytest.raises(IsolectError, match=message):
        overlap_partition(labels, **{"overlap": 0.1, **options})


def test_duplicates_point_to_the_first_of_their_kind():
    assert duplicate_groups(np.array([[1, 2], [2, 1], [1, 2], [2, 1]])).tolist() == [0, 1, 0, 1]


def test_the_whole_split_drops_training_copies_of_test_samples():
    rows = np.array([[0], [1], [2], [3], [1], [5]], np.float32)
    dataset = Dataset.from_samples(rows, [0, 1] * 3, is_test=np.arange(6) >= 4)
    split = split_dataset(dataset, None)
    assert [train.tolist() for train in split.train] == [[0, 2, 3]] * 2
    assert split.validation.tolist() == [4, 5]


def test_without_a_test_split_the_whole_split_keeps_the_usual_validation():
    dataset = Dataset.from_samples(np.arange(30.0)[:, None], [0] * 10 + [1] * 20)
    whole = split_dataset(dataset, None)
    assert np.array_equal(whole.validation, split_dataset(dataset, 0.1).validation)
    assert sorted([*whole.train[0], *whole.validation]) == list(range(30))


def test_validation_rows_have_no_say_in_scaling():
    split = overlap_partition([0] * 3 + [1] * 3, 0, 1)
    rows = np.full((6, 2), 7.0)
    rows[np.concatenate(split.train), 0] = [10, 20, 30, 50]
    rows[split.validation, 0] = [-30, 90]
    scaled = scale_table(rows, split)
    assert scaled[np.concatenate(split.train), 0].tolist() == [0, 0.25, 0.5, 1]
    assert scaled[split.validation, 0].tolist() == [0, 1]
    assert not scaled[:, 1].any()


def test_a_stored_experiment_is_the_library_one(tmp_path):
    rows = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
    labels = ["é", "b", "a"] * 20
    save_dataset(Dataset.from_samples(rows, labels), tmp_path / "data")
    for name in ("one", "two"):
        partition_dataset(tmp_path / name, tmp_path / "data", 0.5, None, 7)
    samples, split = load_experiment(tmp_path / "data", tmp_path / "one")
    expected = overlap_partition(labels, 0.5, 4, 7)
    assert np.array_equal(split.train, expected.train)
    assert np.array_equal(samples, scale_table(rows, expected))
    assert (tmp_path / "one").read_bytes() == (tmp_path / "two").read_bytes()


def test_the_summary_counts_what_unequal_classes_leave_out():
    labels = ["a"] * 10 + ["b"] * 15 + ["c"] * 25
    assert describe(Dataset.from_samples(np.arange(100.0).reshape(50, 2), labels)) == [
        "50 rows of 2 numbers in 3 classes, one agent each.",
        "Classes: 'a', 'b', 'c'.",
        "Each class gives 8 samples to training and 2 to validation.",
        "Left out to make classes equal: 20 of 50 samples (40.0%): 15 of 'c', 5 of 'b'.",
    ]


# By hand: the pool is round(m p P / (m - p (m - 1))), and an agent has P + pool (m - 1) / m.
@pytest.mark.parametrize(
    ("classes", "size", "pool", "reached"), [(10, 50, 4, 4 / 43.6), (100, 500, 50, 50 / 499.5)]
)
def test_small_classes_reach_the_overlap_with_an_uneven_pool(classes, size, pool, reached):
    labels = np.repeat(np.arange(classes), size)
    split, other = (overlap_partition(labels, 0.1, seed=seed) for seed in (0, 1))
    assert len(split.shared) == len(set(labels[split.shared])) == pool
    assert split.overlap_reached == pytest.approx(reached)
    assert set(labels[split.shared]) != set(labels[other.shared])


@given(st.integers(2, 12), st.integers(0, 40), st.floats(0.02, 1))
def test_classes_of_one_over_p_samples_reach_any_overlap(classes, more, overlap):
    labels = np.repeat(np.arange(classes), int(1 / overlap) + 2 + more)
    split = overlap_partition(labels, overlap, 1)
    common = [len(np.intersect1d(*split.train[:2])) / len(train) for train in split.train]
    assert np.mean(common) == pytest.approx(overlap, rel=0.35)


def test_large_groups_reach_the_overlap_too():
    groups = np.arange(1500) // 10  # each class would give 5 samples: half a group
    split = overlap_partition(groups % 10, 1 / 3, 50, groups=groups)
    assert len(split.shared) == 40 and len(set(groups[split.shared])) == 4


def test_an_overlap_out_of_reach_is_refused_and_a_near_one_is_stated():
    dataset = Dataset.from_samples(np.arange(20.0)[:, None], [0, 1] * 10)
    assert describe(dataset, overlaps=[0.1, 1])[-1].endswith(
        "overlap 0.1 comes to 0.118."
    )  # 2 / 17
    with pytest.raises(IsolectError, match=r"overlap=0\.02 cannot be reached with 8 .* gives 0\."):
        describe(dataset, overlaps=[0.02])


@pytest.mark.parametrize("part", ["validation", "shared"])
def test_a_stray_cell_changes_no_other_and_cannot_swamp_the_loss(part):
    split = overlap_partition([0, 1] * 202, 0.5)
    rows = (np.arange(404.0) % 101)[:, None]
    expected = rows / 100
    rows[stray := getattr(split, part)[0]], expected[stray] = 9999, 1
    with pytest.warns(UserWarning, match=rf"rows\[{stray}, 0\] = 9999"):
        assert scale_table(rows, split) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "column",
    [[0] * 199 + [1], [0] * 180 + list(range(1, 255, 13)), [0] * 100 + list(range(1000, 1100))],
    ids=["rare flag", "sparse pixel", "two clusters"],
)
def test_uneven_columns_have_no_strays(column):
    rows = np.array(column * 2)[:, None]
    split = overlap_partition([0] * 200 + [1] * 200, 0.5, 1)
    assert scale_table(rows, split) == pytest.approx(rows / rows.max())


def test_the_digits_partitions_are_those_of_the_first_release():
    digits = load_dataset("mnist")
    released = {
        0.05: "391268b6dede",
        0.1: "668233c292b8",
        0.9: "fbfaa3a96d5c",
        0.99: "26b4ccd72154",
    }
    for overlap, digest in released.items():
        split = overlap_partition(digits.labels, overlap, groups=digits.groups)
        rows = np.concatenate([*split.train, split.validation]).astype("<i8")
        assert hashlib.sha256(rows.tobytes()).hexdigest()[:12] == digest


def test_files_of_format_1_open_as_they_were(tmp_path):
    folder = Path(__file__).parent / "format1"
    dataset = open_dataset(stored := folder / "dataset.safetensors")
    assert dataset.classes == ("a", "é") and dataset.notes == ("A note.",)
    assert dataset.labels.tolist() == [1] * 6 + [0] * 6
    samples, split = load_experiment(stored, folder / "partition.safetensors")
    assert samples == pytest.approx(np.array([[k / 11, k % 3 / 2] for k in range(12)]))
    assert np.array_equal(split.train, [[2, 5, 6, 7, 8, 9, 11], [0, 1, 2, 3, 5, 6, 9]])
    assert split.validation.tolist() == [4, 10] and split.overlap_reached == 4 / 7
    partition_dataset(tmp_path / "new", stored, 0.5, 1, 3)
    assert load_experiment(stored, tmp_path / "new")[1].validation.tolist() == [4, 10]


def test_class_names_may_be_an_array_but_must_name_every_class():
    labels = [0] * 20 + [1] * 2
    with pytest.raises(IsolectError, match="Class 'wren' is too small"):
        overlap_partition(labels, 0, class_names=np.array(["crow", "wren"]))
    with pytest.raises(IsolectError, match="2 classes"):
        overlap_partition(labels, 0, class_names=["crow"])
