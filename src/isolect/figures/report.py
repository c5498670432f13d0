"""The claims in words, as Markdown and as one self-contained page with the figures."""

import base64
import json
import math
import pkgutil
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from isolect.claims.answer import answer
from isolect.claims.flags import LEGEND
from isolect.claims.labels import data_name, distinct, provenance
from isolect.claims.verdicts import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED, RULE
from isolect.data.dataset import open_dataset
from isolect.data.summary import describe
from isolect.storage import atomic_path
from isolect.tables import read_table


def write_claims(output: Path, claims: Path, template: str) -> None:
    """Fill in the Markdown `template`, given as text."""
    _write(output, template, _claims_context(read_table(claims)), finalize=_escape_markdown)


def write_report(
    output: Path,
    tables: Mapping[str, Path],
    drawings: Mapping[str, Path],
    captions: Sequence[Mapping[str, str]],
    template: str,
    claims: Path | None = None,
    datasets: Mapping[str, Path] | None = None,
    validation_per_class: Mapping[str, int | None] | None = None,
) -> None:
    """Fill in the HTML `template`: the answer, pictures, what was read, verdicts and figures.

    `datasets` are the stored ones by name, and `validation_per_class` is their setting, if given.
    """
    figures = []
    for entry in captions:
        table = read_table(tables[entry["stem"]])
        picture = drawings[entry["stem"]].with_suffix(".png").read_bytes()
        summary, dataset = entry.get("summary"), distinct(table, "dataset")
        details = {
            "name": entry["stem"].removesuffix(f"_{dataset}"),
            "dataset": dataset,
            "table": table,
            "data": data_name(table),
            "provenance": provenance(table),
            "command": rebuild_command(entry["target"], table),
            "summary": pkgutil.resolve_name(summary)(table) if summary else None,
            "png": base64.b64encode(picture).decode(),
        }
        figures.append({**entry, **details})

    openings = []
    for dataset in dict.fromkeys(figure["dataset"] for figure in figures if figure["dataset"]):
        own = {figure["name"]: figure for figure in figures if figure["dataset"] == dataset}
        held_out = (validation_per_class or {}).get(dataset)
        openings.append(_opening(own, (datasets or {}).get(dataset), held_out))
    pictures = [opening["picture"] for opening in openings if opening["picture"]]
    context = {
        **_claims_context(read_table(claims) if claims else pd.DataFrame()),
        "openings": openings,
        "pictures": pictures,
        "figures": [f for f in figures if f["stem"] not in {p["stem"] for p in pictures}],
    }
    _write(output, template, context, autoescape=True)


def _opening(figures: Mapping[str, Any], stored: Any, held_out: Any) -> dict[str, Any]:
    """What the report first says about one dataset, from its figures by name."""

    def first(*names: str) -> Any:
        return next((figures[name] for name in names if name in figures), {})

    pairs = first("fig5", "fig6").get("table")
    handshakes = first("understanding", "handshake_summary").get("table")
    some = first(*figures)
    seed = int(some["table"].get("seed", pd.Series([0])).iloc[0])
    overlaps = [] if pairs is None else sorted(set(pairs["overlap"]))
    return {
        "data": some["data"],
        "answer": [] if pairs is None else answer(pairs, handshakes),
        "picture": first("handshake_pictures", "fig4"),
        "read": describe(open_dataset(stored), held_out, seed, overlaps) if stored else [],
    }


def rebuild_command(target: str, table: pd.DataFrame) -> str:
    """Name the scale, seeds and agents too, since they may have been given on the command line."""
    settings = []
    if scale := distinct(table, "scale"):
        settings.append(f"scale={scale}")
    if "seed" in table:
        seeds = sorted(map(int, table["seed"].dropna().unique()))
        settings.append("seeds=" + json.dumps(seeds, separators=(",", ":")))
    if agents := distinct(table, "most_agents"):
        settings.append(f"agents={agents}")
    overrides = ["--config", *settings] if settings else []
    return shlex.join(["snakemake", "--cores", "4", target, *overrides])


def _claims_context(claims: pd.DataFrame) -> dict[str, Any]:
    groups = []
    for (data, scale), rows in claims.groupby(["data", "scale"], sort=False) if len(claims) else []:
        found, verdicts = list(map(_in_words, rows.to_dict("records"))), rows["verdict"].tolist()
        counts = {v: verdicts.count(v) for v in (REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE)}
        flagged = sum(row["verdict"] == REPRODUCED and bool(row["flags"]) for row in found)
        groups.append(dict(data=data, scale=scale, claims=found, counts=counts, flagged=flagged))
    return {"groups": groups, "rule": RULE, "legend": LEGEND}


def _in_words(claim: Mapping[Any, Any]) -> dict[str, Any]:
    def show(column: str) -> str:
        value = claim[column]
        if pd.isna(value):
            return "\N{EN DASH}"
        text = f"{value:z,.1%}" if claim["percent"] else f"{value:z.3g}"
        if column.startswith("holds"):
            text = text.replace(".0%", "%")
        return text.replace("-", "\N{MINUS SIGN}")

    limits = [
        f"{side} {show(f'holds_{side}')}"
        for side in ("above", "below")
        if math.isfinite(claim[f"holds_{side}"])
    ]
    remarks = claim["flags"].split("; ") if claim["flags"] else []
    remarks += [f"subset: {claim['subset']}"] if claim.get("subset") else []
    flags = [remark for remark in remarks if remark.startswith(tuple(LEGEND))]
    return {
        **claim,
        "figure": re.sub(r"^fig(?=A?\d)", "", claim["figure"]).replace("_", " "),
        "paper": show("paper"),
        "measured": show("measured"),
        "interval": "" if pd.isna(claim["low"]) else f"{show('low')} to {show('high')}",
        "holds": " and ".join(limits),
        "seeds": ("seeds " if "," in claim["seeds"] else "seed ") + claim["seeds"],
        "flags": flags,
        "notes": [remark for remark in remarks if remark not in flags],
    }


def _write(output: Path, template: str, context: Mapping[str, Any], **options: Any) -> None:
    options |= dict.fromkeys(["trim_blocks", "lstrip_blocks", "keep_trailing_newline"], True)
    page = jinja2.Template(template, undefined=jinja2.StrictUndefined, **options)
    with atomic_path(output) as temporary:
        temporary.write_bytes(page.render(context).encode())


def _escape_markdown(value: object) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(str(value).split()))
