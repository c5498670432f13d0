from pkgutil import resolve_name

distinct = resolve_name("isolect.claims.labels:distinct")
provenance = resolve_name("isolect.claims.labels:provenance")
