import tempfile

from isolect.accelerators.cpu import vectors


def test_kernels_run_where_nothing_can_be_written(monkeypatch):
    def refuse(*_, **__):
        raise PermissionError("read-only")

    def double(value):
        return 2 * value

    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # by which Numba tries each folder
    compiled = vectors.cached(double)
    assert compiled(21) == 42 and compiled.stats.cache_path is None
