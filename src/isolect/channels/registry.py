"""The built-in channels. Keys leave registries out, so this holds only the table."""

# Name pattern -> builder. The groups of a pattern name the channels of its two halves.
BUILT_IN = {
    r"ae": "isolect.channels.continuous:build",
    r"vae": "isolect.channels.variational:build",
    r"vq[1-9]\d*": "isolect.channels.quantizer:build",
    r"hybrid_(ae|vae)_(vq[1-9]\d*)": "isolect.channels.halves:build_hybrid",
    r"masked_(ae|vae|vq[1-9]\d*)": "isolect.channels.halves:build_masked",
}
