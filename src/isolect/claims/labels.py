"""Where a table's rows came from, in words."""

import pandas as pd


def distinct(table: pd.DataFrame, column: str) -> str:
    """A column's distinct values as "0, 1, 2"; empty if the table has no such column."""
    values = sorted(table[column].dropna().unique()) if column in table else []
    # A gap in a column of whole numbers turns it into floats.
    texts = (v if isinstance(v, str) else str(v).removesuffix(".0") for v in values)
    return ", ".join(filter(None, texts))


def data_name(table: pd.DataFrame) -> str:
    """The data's title with its note, such as that it is a stand-in."""
    name = distinct(table, "dataset_title") or distinct(table, "dataset")
    note = distinct(table, "data_note")
    return f"{name} ({note})" if note else name


def subset(table: pd.DataFrame) -> str:
    """What a run was cut down to, if it left agents out: "at most 3 agents, overlap 0.1"."""
    agents, overlaps = distinct(table, "most_agents"), distinct(table, "overlap")
    if not agents:
        return ""
    return f"at most {agents} agents" + (f", overlap {overlaps}" if overlaps else "")


def network_size(pairs: pd.DataFrame) -> pd.Series:
    """Of the figure paper_network: "laptop" or "paper". Format 1 kept it under `network`."""
    return pairs["size" if "size" in pairs else "network"]


def as_reached(table: pd.DataFrame) -> pd.DataFrame:
    """The table with the overlaps that the partitions reached in place of those asked for."""
    if "overlap_reached" not in table or "overlap" not in table:
        return table
    reached = table.groupby("overlap")["overlap_reached"].mean().round(3)
    return table.assign(overlap=table["overlap"].map(reached).fillna(table["overlap"]))


def provenance(table: pd.DataFrame) -> str:
    """One line naming the data, scale, settings and seeds."""
    channels = table["channel"].astype(str) if "channel" in table else pd.Series("", table.index)
    details = {
        "data": data_name(table),
        "scale": distinct(table, "scale"),
        "subset": subset(table),
        "overlap reached": "overlap_reached" in table and distinct(as_reached(table), "overlap"),
        "network": (network := distinct(table, "network")) != "paper" and network,
        "width": distinct(table, "width"),
        "steps": distinct(table, "steps"),
        "optimiser": distinct(table, "optimiser"),
        "codebook recipe": distinct(table, "recipe"),
        "beta": distinct(table[channels.str.contains("vae")], "beta"),
        "seeds": distinct(table, "seed"),
    }
    return "  ·  ".join(f"{name}: {value}" for name, value in details.items() if value)
