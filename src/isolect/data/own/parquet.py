"""Parquet files: tables of numbers, or images and recordings as Hugging Face stores them."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from isolect.data.dataset import Dataset
from isolect.data.own.labels import Labels, Request, label_column, listed, number_labels
from isolect.data.own.media import read_images, read_recordings
from isolect.data.own.table import check_table_size, read_rows
from isolect.errors import IsolectError

Shards = Mapping[str, Callable[[], IO[bytes]]]  # name -> a way to open it


def read_parquet(shards: Shards, where: str, request: Request) -> Dataset:
    """Read the shards as one table, in the order given."""
    schemas, lengths = [], []
    for name in shards:
        with _open(shards, name) as file:
            schemas.append(file.schema_arrow)
            lengths.append(file.metadata.num_rows)
        if not schemas[-1].equals(schemas[0]):
            raise IsolectError(
                f"{name} has other columns than {next(iter(shards))}. Name one file, or a folder "
                "that holds only the shards of one table."
            )
    schema = schemas[0]
    at = label_column(schema.names, where, request)
    media = [field.name for k, field in enumerate(schema) if k != at and _holds_files(field.type)]
    if len(media) > 1:
        raise IsolectError(f"{where} has files in the columns {listed(media)}. Keep one of them.")
    if not media:
        check_table_size(where, sum(lengths), len(schema))
        cells = _read(shards, None).to_pandas(ignore_metadata=True)
        cells.index += 1
        return read_rows(cells, schema.names, where, request)

    def place(row: int) -> str:
        shard = int(np.searchsorted(np.cumsum(lengths), row, "right"))
        return f"Row {row - sum(lengths[:shard]) + 1} of {list(shards)[shard]}"

    features, used = _features(schema), media[:]
    if request.labelled and at is not None:
        used.append(label := schema.names[at])
        values = _read(shards, [label]).column(0).to_pylist()
        if names := features.get(label, {}).get("names"):
            values = list(map(dict(enumerate(names)).get, values))  # -1 means unlabelled
        labels = number_labels(values, where, place)
    else:
        labels = Labels.absent(sum(lengths), where)
    is_audio = features.get(media[0], {}).get("_type") == "Audio" or media[0] == "audio"
    read = read_recordings if is_audio else read_images
    samples, notes = read(lambda: _contents(shards, media[0]), sum(lengths), request.size, where)
    if others := [name for name in schema.names if name not in used]:
        notes.append(f"Columns not used: {listed(others)}.")
    return labels.attach(samples, notes)


@contextmanager
def _open(shards: Shards, name: str) -> Iterator[pq.ParquetFile]:
    try:
        with shards[name]() as file:
            yield pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise IsolectError(
            f"{name} is not a whole Parquet file ({error}). Save or download it again."
        ) from error


def _read(shards: Shards, columns: list[str] | None) -> pa.Table:
    tables = []
    for name in shards:
        with _open(shards, name) as file:
            tables.append(file.read(columns, use_threads=False))
    return pa.concat_tables(tables)


def _contents(shards: Shards, column: str) -> Iterator[tuple[str, bytes]]:
    for name in shards:
        with _open(shards, name) as file:
            batches = file.iter_batches(256, columns=[column], use_threads=False)
            cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
            for row, cell in enumerate(cells, start=1):
                if not (content := cell["bytes"] if isinstance(cell, dict) else cell):
                    raise IsolectError(
                        f"Row {row} of {name} holds no file's bytes in column {column!r}. "
                        "Save the files themselves in it, not their paths, or remove the row."
                    )
                yield f"Row {row} of {name}", content


def _holds_files(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return kind.get_field_index("bytes") >= 0
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _features(schema: pa.Schema) -> dict[str, Any]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    return dict(described.get("info", {}).get("features", {}))
