"""Write findings.md from its template and the published tables: python docs/render_findings.py"""

from functools import cache
from pathlib import Path

import jinja2
import pandas as pd

from isolect.claims.verdicts import interval
from isolect.evaluation.losses import mean_losses, understood, whole_messages
from isolect.tables import read_table

DOCS = Path(__file__).parent
PUBLISHED = DOCS.parent / "results/published"


@cache
def _published(stem: str) -> pd.DataFrame:
    return read_table(PUBLISHED / f"{stem}.parquet")


def table(stem: str, where: str) -> pd.DataFrame:
    rows = _published(stem).query(where)
    if rows.empty:
        raise ValueError(f"{stem} has no rows where {where}.")
    return rows


def losses(stem: str, where: str) -> pd.Series:
    """The mean own, stranger's, shuffled and blind loss of a table of pairs."""
    means = mean_losses(whole_messages(table(stem, where)), ["scale"])
    return pd.concat([means.iloc[0], pd.Series({"understood": understood(means)})])


def means(stem: str, where: str) -> pd.Series:
    return table(stem, where).mean(numeric_only=True)


def percent(share: float, digits: int = 1) -> str:
    return f"{share:z.{digits}%}".replace("-", "\N{MINUS SIGN}")


def with_interval(mean: float, low: float, high: float) -> str:
    ends = " to ".join(percent(end).removesuffix("%") for end in (low, high))
    return percent(mean) + ("" if pd.isna(low) else f" ({ends})")


def claim(name: str, dataset: str = "mnist", folder: str = ".") -> dict[str, str]:
    (row,) = table(f"{folder}/claims", f"claim == '{name}' and dataset == '{dataset}'").itertuples()
    value = with_interval(row.measured, row.low, row.high)
    verdict = row.verdict + "\\*" * ("shuffled control shows it too" in row.flags)
    return {"value": value, "verdict": verdict}


def excess(rows: pd.DataFrame, channel: str, over: str) -> str:
    """By how much one channel's loss exceeds another's, paired by seed."""
    by_seed = rows.pivot_table("loss", "seed", "channel")
    shares = by_seed[channel] / by_seed[over] - 1
    return with_interval(shares.mean(), *interval(shares))


def radio(snr: int, method: str, source: str, anchors: int, column: str = "psnr") -> str:
    runs = pd.read_csv(DOCS / "handshake_radios.csv").query("effort == 1")
    found = runs.set_index(["snr", "method", "source", "anchors"])[column]
    return f"{found[snr, method, source, anchors]:.1f}"


def render() -> str:
    jinja = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    jinja.globals |= {f.__name__: f for f in (table, losses, means, claim, excess, radio)}
    jinja.filters |= {"percent": percent, "f": lambda value, digits: f"{value:,.{digits}f}"}
    return jinja.from_string((DOCS / "findings.md.jinja").read_text("utf-8")).render()


if __name__ == "__main__":
    (DOCS / "findings.md").write_text(render(), "utf-8")
