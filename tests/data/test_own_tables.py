import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect import IsolectError, overlap_partition, read_dataset, scale_table
from isolect.data.dataset import Dataset
from isolect.data.own.delimited import read_delimited
from isolect.data.own.labels import Request, deal_to_parties

CLEAN = "mass,kind,depth\n1234.5,thé,-2\n0.25,NA,3\n17,thé,1000\n"
ROWS = [[1234.5, -2], [0.25, 3], [17, 1000]]


@pytest.fixture
def read(tmp_path):
    def read(text, label="kind", **options):
        (tmp_path / "my table.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path / "my table.CSV", label=label, **options)

    return read


def assert_clean(dataset):
    assert dataset.samples.tolist() == ROWS
    assert dataset.samples.dtype == np.float64
    assert [dataset.classes[k] for k in dataset.labels] == ["thé", "NA", "thé"]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , ").replace("kind", "Kind"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}").replace("1000", "1E+03"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("1000", '"1,000"'),
        "Survey, by kind\n\nkind,,\n" + CLEAN,
        "Survey, 2024, all sites, by kind, final\n" + CLEAN.replace(",", ";"),
        "sep=;\nmass;kind;depth\n1.234,5;thé;-2\n0,25;NA;3\n17;thé;1.000\n",
        ",mass,kind,depth\n0,1234.5,thé,-2\n1,0.25,NA,3\n2,17,thé,1000\n",
        "Sample ID,mass,kind,depth\ns1,1234.5,thé,-2\ns2,0.25,NA,3\ns3,17,thé,1000",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text, read):
    assert_clean(read(text))


def test_parquet_and_a_zipped_table_read_the_same(tmp_path, lay_out):
    table = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, dtype={"kind": "category"})
    table.set_axis([9, 4, 7]).to_parquet(tmp_path / "a.parquet")
    assert_clean(read_dataset(tmp_path / "a.parquet", label="kind"))
    assert_clean(read_dataset(lay_out({"a.csv": CLEAN.encode()}, "a.zip"), label="kind"))


def test_what_was_passed_over_is_said(read):
    assert read("Title\nid,x,kind\n1,5,a\n2,5,A\n").notes == (
        "The table starts at row 2; the rows above it were passed over.",
        "Columns left out because they only name the rows: 'id'.",
        "Labels that look alike are separate classes: 'A', 'a'.",
    )


def test_words_are_left_out_but_yes_and_no_are_numbers(read):
    dataset = read("x,Remarks,sold,kind\n1,checked,Yes,a\n2,,no,b\n")
    assert dataset.samples.tolist() == [[1, 1], [2, 0]]
    assert dataset.notes == ("Columns left out because they hold no numbers: 'Remarks'.",)


def test_numeric_labels_sort_by_value(read):
    assert read("x,label\n1,10\n2,2.0\n3,2\n4,-1\n", None).classes == ("-1", "2", "10")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.25", ""), "Row 3, column 'mass' .* is empty"),
        ("Title\n\n" + CLEAN.replace("\n17", "\n\nn/a"), "Row 7, column 'mass' .* holds 'n/a'"),
        (CLEAN.replace("17", "1e99"), "Row 4, column 'mass' .* not a finite number"),
        (CLEAN.replace("NA", " "), "Row 3, column 'kind' .* has no label"),
        (CLEAN.replace(",3", ""), "Row 3, column 'depth' .* is empty"),
        (CLEAN.replace("0.25", "0,25"), "Row 3 of .* column 4, which has no name"),
        (CLEAN + "1,a,2\n" * 100 + "1,a,2,3\n", "line 105"),
        (
            CLEAN.replace("kind", "sort"),
            "no column 'kind'; its columns are 'mass', 'sort', 'depth'",
        ),
        ("x,y\n1,a\n2,kind\n3,b\n4,c\n", "no column 'kind'"),
        (CLEAN.replace("mass", "kind"), "2 columns are called 'kind'"),
        (CLEAN.replace("NA", "thé"), "only one class"),
        ("x,kind\n$12,a\n$3,b\n", "column 'x' .* Remove the column"),
        ("x,kind\nred,a\nblue,b\n", "no columns of numbers"),
        ("x;kind\n999;a\n1.234;b\n", "Row 3, column 'x' .* decimal mark or a thousands separator"),
        ('x,kind\n999,a\n"1,234",b\n', "decimal mark or a thousands separator"),
        ("kind\na\nb\n", "no columns of numbers besides its labels"),
        ("x,kind\n", "no samples"),
        ("", "is empty"),
        (CLEAN.encode("cp1252"), "CSV UTF-8"),
        ("x," * 4097 + "kind\n", "4,097 columns of features, over the limit of 4,096"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_table_names_the_row_and_column(text, message, read):
    with pytest.raises(IsolectError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.0, None], "Row 2, column 'x' .* is empty"),
        (pd.array([1, None], "Int64"), "Row 2, column 'x' .* is empty"),
        (["1", "two"], "Row 2, column 'x' .* holds 'two'"),
        ([[1, 2], [3, 4]], "column 'x' .* Remove the column"),
        (pd.to_datetime(["2024-01-02"] * 2), "column 'x' .* Remove the column"),
    ],
)
def test_bad_parquet_cells_are_named(column, message, tmp_path):
    pd.DataFrame({"x": column, "label": [True, False]}).to_parquet(tmp_path / "a.parquet")
    with pytest.raises(IsolectError, match=message):
        read_dataset(tmp_path / "a.parquet")


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=4, max_size=4),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("|", ".")]),
)
def test_numbers_survive_being_saved(values, marks):
    table = pd.DataFrame({"x": values, "y": 0.5, "label": ["a;b", 'say "c", d'] * 2})
    text = table.to_csv(sep=marks[0], decimal=marks[1], index=False)
    dataset = read_delimited(io.BytesIO(text.encode()), "table", Request())
    assert dataset.samples[:, 0].tolist() == pytest.approx(values, rel=1e-15, abs=0)
    assert dataset.classes == ("a;b", 'say "c", d')


def table(**columns):
    length = len(next(iter(columns.values())))
    return pd.DataFrame({**columns, "kind": ["a", "b"] * (length // 2)}).to_csv(index=False)


RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.random(40).round(3)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("PassengerId", range(892, 932)),
        ("customerID", [f"{k}-VHVEG" for k in range(40)]),
        ("sample-id", RANDOM.permutation(1000)[:40]),
        ("ID_REF", range(5, 85, 2)),
        ("userid", range(5, 85, 2)),
        ("patient_id", np.arange(40) // 4),
        ("Nr.", RANDOM.permutation(40) + 1),
        ("编号", range(40)),
    ],
)
def test_identifiers_are_left_out(name, column, read):
    dataset = read(table(**{name: column, "weight": WEIGHTS}))
    assert dataset.samples.tolist() == WEIGHTS[:, None].tolist()
    assert dataset.notes == (f"Columns left out because they only name the rows: {name!r}.",)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("malic_acid", np.arange(40) / 4),
        ("lipid", np.arange(40) // 2),
        ("refractive index", 1 + np.arange(40) / 64),
        ("year", range(1980, 2020)),
        ("width", RANDOM.permutation(100)[:40]),
    ],
)
def test_measurements_are_not_taken_for_identifiers(name, column, read):
    assert read(table(**{name: column})).samples[:, 0].tolist() == list(column)


def test_unix_times_stay_apart(read):
    dataset = read(table(time=range(1_700_000_000, 1_700_000_600)))
    split = overlap_partition(dataset.labels, 0.1, groups=dataset.groups)
    assert len(set(dataset.groups)) == 600
    assert len(np.unique(scale_table(dataset.samples, split)[split.train[0]])) == len(
        split.train[0]
    )


@pytest.mark.parametrize("value", [9999, -999])
def test_a_stray_cell_is_named(value, read):
    column = np.arange(200) % 101
    column[7] = value
    (note,) = read(table(score=column)).notes
    assert note.endswith(f"range: 1. Row 9, column 'score' holds {value}.")


@pytest.mark.parametrize("missing", ["NaN", "N/A", "#N/A", "NULL", "?"])
def test_a_missing_label_is_no_class(missing, read):
    with pytest.raises(IsolectError, match=r"Row 3, column 'kind' .* has no label \("):
        read(f"x,kind\n1,a\n2,{missing}\n3,b\n")


def test_na_is_a_name_among_names_and_missing_among_numbers(read):
    assert read(CLEAN).notes == ("Taken for classes, not for missing labels: 'NA'.",)
    with pytest.raises(IsolectError, match=r"Row 3, .* has no label \('NA'\)"):
        read("x,kind\n1,0\n2,NA\n3,1\n")


@pytest.mark.parametrize("header", ["x,y\n", "Title\nx,y\n", "0,1\n", ""])
def test_a_table_without_labels_loses_no_row(header, read):
    rows = [[k / 2, k % 3] for k in range(9)]
    text = header + "".join(f"{x},{y}\n" for x, y in rows)
    assert read(text, None, parties=3).samples.tolist() == rows
    with pytest.raises(IsolectError, match="--no-labels"):
        read(text, None)


def test_parties_never_see_the_labels_as_a_feature(read, tmp_path):
    assert read(table(weight=WEIGHTS), parties=2).samples.shape == (40, 1)
    pd.DataFrame({"x": WEIGHTS, "label": 1}).to_parquet(tmp_path / "a.parquet")
    assert read_dataset(tmp_path / "a.parquet", parties=2).samples.shape == (40, 1)
    with pytest.raises(IsolectError, match="no column 'sort'"):
        read(table(weight=WEIGHTS), "sort", parties=2)


@settings(max_examples=15)
@given(st.integers(2, 9), st.integers(0, 99))
def test_parties_are_even_seeded_and_keep_duplicates_together(parties, seed):
    values = np.random.default_rng(seed).integers(0, 80, (120, 1))
    dataset = Dataset.from_samples(values, [0] * 120)
    labels, again, other = (
        deal_to_parties(dataset, parties, s, "table").labels for s in (seed, seed, seed + 1)
    )
    assert len(set(zip(values[:, 0], labels, strict=True))) == len(np.unique(values))
    assert np.ptp(np.bincount(labels, minlength=parties)) <= np.bincount(values[:, 0]).max()
    assert np.array_equal(labels, again) and not np.array_equal(labels, other)


@pytest.mark.parametrize(
    ("parties", "message"), [(1, "2 to 100"), (2.5, "2 to"), (14, "at least 3")]
)
def test_impossible_parties_are_refused(parties, message, read):
    with pytest.raises(IsolectError, match=message):
        read(table(weight=WEIGHTS), parties=parties)
