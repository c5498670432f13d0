"""Tidy tables as versioned Parquet."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from isolect.storage import METADATA_KEY, PathLike, atomic_path, check_stamp, damaged, stamp


def write_table(table: pd.DataFrame, path: PathLike) -> None:
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    arrow = arrow.replace_schema_metadata({METADATA_KEY: json.dumps(stamp("table", {}))})
    with atomic_path(path) as temporary:
        pq.write_table(arrow, temporary, compression="zstd", write_page_checksum=True)


def read_table(path: PathLike) -> pd.DataFrame:
    with pa.OSFile(str(path)) as file:
        try:
            arrow = pq.ParquetFile(file, page_checksum_verification=True).read()
        except (pa.ArrowException, OSError) as error:
            raise damaged(path, error) from error
    check_stamp(
        path, "table", json.loads((arrow.schema.metadata or {}).get(METADATA_KEY.encode(), "{}"))
    )
    return arrow.to_pandas()
