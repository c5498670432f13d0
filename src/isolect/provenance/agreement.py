"""Do a user's tables agree with the published ones? On other hardware the bytes may not."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path

import pandas as pd

from isolect.pipeline.project import TEMPLATE
from isolect.provenance.manifest import fault, read_manifest
from isolect.provenance.publish import PUBLISHED, folder_for_scale, published_history
from isolect.tables import read_table
from isolect.training.settings import TrainingSettings

RELATIVE_TOLERANCE = 0.15  # of the published values' mean size
SEED_RANGES = 2  # or so many times the range of the published seeds' means, if that is more
_NUMERIC_SETTINGS = {"overlap", *(field.name for field in fields(TrainingSettings))}
_NOT_IN_TABLES = ("agents", "validation_per_class")  # settings that only the config shows


@dataclass(frozen=True)
class Agreement:
    agrees: bool | None  # None where the tables cannot be compared
    text: str


def compare_with_published() -> Iterator[tuple[str, Agreement]]:
    """Each table in results/tables/ that has a namesake among those published at its scale."""
    folder = PUBLISHED if PUBLISHED.is_dir() else TEMPLATE / PUBLISHED
    names = read_manifest()["names"]
    for ours in sorted(Path("results/tables").glob("*.parquet")):
        config = names.get(ours.as_posix(), {}).get("config", {})
        theirs = folder_for_scale(folder, config) / ours.name
        if not theirs.exists():
            continue
        history = published_history(theirs)
        if not fault(ours, history["sha256"][theirs.name]):
            yield ours.stem, Agreement(True, "identical bytes")
        elif other := [n for n in _NOT_IN_TABLES if config.get(n) != history["settings"].get(n)]:
            yield ours.stem, Agreement(None, f"not compared: {other[0]} differs")
        else:
            yield ours.stem, compare_tables(read_table(ours), read_table(theirs))


def compare_tables(ours: pd.DataFrame, published: pd.DataFrame) -> Agreement:
    """Compare each measure's mean under each setting that both have, on the seeds they share."""
    if "seed" not in ours or "seed" not in published:
        return Agreement(None, "not compared: it sums up other tables")
    if "common_share" in ours and "common_share" not in published:
        return Agreement(None, "not compared: release 0.1 drew other first weights for each seed")
    ours, published = _with_roles(ours), _with_roles(published)
    shared = [column for column in published if column in ours and column != "precision"]
    settings = [column for column in shared if _is_setting(published[column])]
    measures = [c for c in shared if c not in settings and published[c].dtype.kind == "f"]
    seeds = sorted(set(ours.seed) & set(published.seed))

    if not seeds:
        return Agreement(None, "not compared: other seeds")
    ours, same_seeds = ours[ours.seed.isin(seeds)], published[published.seed.isin(seeds)]
    found = ours[measures].groupby(_keys(ours, settings)).mean()
    expected = same_seeds[measures].groupby(_keys(same_seeds, settings)).mean()
    both = found.index.intersection(expected.index)
    if both.empty or not measures:
        differing = [c for c in settings if set(ours[c].map(str)).isdisjoint(published[c].map(str))]
        return Agreement(None, f"not compared: other settings ({', '.join(differing)})")

    keys = _keys(published, settings)
    by_seed = published[measures].groupby([keys, published.seed]).mean().groupby(level=0)
    by_size = RELATIVE_TOLERANCE * published[measures].abs().groupby(keys).mean()
    allowed = by_size.clip(lower=SEED_RANGES * (by_seed.max() - by_seed.min())).loc[both]
    found, expected = found.loc[both], expected.loc[both]
    gap = (found - expected).abs().mask(found.isna() != expected.isna(), float("inf")).fillna(0)
    which = f"seeds {', '.join(map(str, seeds))}"
    extent = f"{len(both)} of {keys.nunique()} published settings, {which}"
    if not gap.to_numpy().any():
        return Agreement(True, f"identical means ({extent})")
    used = (gap / allowed.fillna(0)).fillna(0)  # of the tolerance
    key, measure = used.stack().idxmax()
    if used.loc[key, measure] <= 1:
        return Agreement(True, f"within tolerance, using {used.max().max():.0%} of it ({extent})")
    row = published[keys == key].iloc[0]
    where = ", ".join(f"{c} {row[c]}" for c in settings if published[c].nunique() > 1)
    return Agreement(
        False,
        f"DIFFERS: mean {measure} is {found.loc[key, measure]:.4g}, published "
        f"{expected.loc[key, measure]:.4g} ± {allowed.loc[key, measure]:.2g}, "
        f"at {where} ({extent})",
    )


def _with_roles(table: pd.DataFrame) -> pd.DataFrame:
    """Keep a speaker's own listener apart from strangers, whose losses are ten times as large."""
    if not {"speaker", "listener"} <= set(table):
        return table
    return table.assign(own_listener=table.speaker == table.listener)


def _is_setting(column: pd.Series) -> bool:
    kind = pd.api.types.infer_dtype(column)
    return column.name in _NUMERIC_SETTINGS or kind in ("string", "boolean")


def _keys(table: pd.DataFrame, settings: list[str]) -> pd.Series:
    """As text, one gap equals another, and the 2.0 of a column with gaps equals 2."""
    texts = [[str(value).removesuffix(".0") for value in table[column]] for column in settings]
    return pd.Series(["|".join(row) for row in zip(*texts, strict=True)], index=table.index)
