"""The built-in networks. Keys leave registries out, so this holds only the table."""

BUILT_IN = {"paper": "isolect.agents.paper:build"}
