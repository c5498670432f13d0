from isolect.experiments.sweeps import CODEBOOK_SIZES  # noqa: F401
