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

from isolect.claims.flags import LEGEND
from isolect.claims.labels import data_name, distinct, provenance
from isolect.claims.verdicts import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED, RULE
from isolect.storage import atomic_path
from isolect.tables import read_table


def write_claims(output: Path, claims: Path, template: str) -> None:
    """Fill in the Markdown `template`, given as text."""
    environment = _environment(finalize=lambda value: _escape_markdown(str(value)))
    _save(output, environment.from_string(template).render(_claims_context(read_table(claims))))


def write_report(
    output: Path,
    tables: Mapping[str, Path],
    drawings: Mapping[str, Path],
    captions: Sequence[Mapping[str, str]],
    template: str,
    claims: Path | None = None,
) -> None:
    """Fill in the HTML `template` with the verdicts, if any, and each captioned figure."""
    figures = []
    for entry in captions:
        table = read_table(tables[entry["stem"]])
        picture = drawings[entry["stem"]].with_suffix(".png").read_bytes()
        summary = entry.get("summary")
        details = {
            "data": data_name(table),
            "provenance": provenance(table),
            "command": rebuild_command(entry["target"], table),
            "summary": pkgutil.resolve_name(summary)(table) if summary else None,
            "png": base64.b64encode(picture).decode(),
        }
        figures.append({**entry, **details})
    context = _claims_context(read_table(claims)) if claims else {}
    page = _environment(autoescape=True).from_string(template)
    _save(output, page.render({"groups": [], **context}, figures=figures))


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
    rows = [_in_words(claim) for claim in claims.to_dict("records")]
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault((row["data"], row["scale"]), []).append(row)
    return {
        "groups": [
            {"data": data, "scale": scale, "claims": found, **_tally(found)}
            for (data, scale), found in groups.items()
        ],
        "rule": RULE,
        "legend": LEGEND,
    }


def _tally(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    verdicts = [row["verdict"] for row in rows]
    return {
        "counts": {v: verdicts.count(v) for v in (REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE)},
        "flagged": sum(row["verdict"] == REPRODUCED and bool(row["flags"]) for row in rows),
    }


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


def _environment(**options: Any) -> jinja2.Environment:
    return jinja2.Environment(
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **options,
    )


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&$~#])", r"\\\1", " ".join(text.split()))


def _save(output: Path, text: str) -> None:
    with atomic_path(output) as temporary:
        temporary.write_bytes(text.encode())
