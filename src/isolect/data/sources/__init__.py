"""One reader per named dataset: `read(path, **options) -> Dataset`."""
