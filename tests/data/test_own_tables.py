import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from isolect import IsolectError, read_dataset
from isolect.data.own.delimited import read_delimited

CLEAN = "mass,kind,depth\n1234.5,thé,-2\n0.25,NA,3\n17,thé,1000\n"
ROWS = [[1234.5, -2], [0.25, 3], [17, 1000]]


@pytest.fixture
def read(tmp_path):
    def read(text, label="kind"):
        (tmp_path / "my table.CSV").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_dataset(tmp_path / "my table.CSV", label=label)

    return read


def assert_clean(dataset):
    assert dataset.samples.tolist() == ROWS
    assert dataset.samples.dtype == np.float32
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
        "The header is row 2; the rows above it were passed over.",
        "Columns left out because they only name the rows: 'id'.",
        "Labels that differ only in case are separate: 'A', 'a'.",
    )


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
        ("x,kind\nred,a\nblue,b\n", "column 'x' .* Remove the column"),
        ("x;kind\n999;a\n1.234;b\n", "Row 3, column 'x' .* decimal mark or a thousands separator"),
        ('x,kind\n999,a\n"1,234",b\n', "decimal mark or a thousands separator"),
        ("kind\na\nb\n", "no columns besides its labels"),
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
    dataset = read_delimited(io.BytesIO(text.encode()), "table", None)
    assert dataset.samples[:, 0].tolist() == values
    assert dataset.classes == ("a;b", 'say "c", d')
