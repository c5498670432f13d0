"""The built-in channels. Keys leave registries out, so this holds only the table."""

# Name pattern -> builder. A group named `number` is the builder's to read, and so is `tokens`,
# which must also divide latent_dim. A group with no name is a channel for half of the vector.
BUILT_IN = {
    r"ae": "isolect.channels.continuous:build",
    r"vae": "isolect.channels.variational:build",
    r"vq(?P<tokens>[1-9]\d*)": "isolect.channels.quantizer:build",
    r"fsq(?P<number>[1-9]\d*)": "isolect.channels.scalar:build",
    r"rvq(?P<number>[1-9]\d*)": "isolect.channels.residual:build",
    r"gumbel(?P<tokens>[1-9]\d*)": "isolect.channels.gumbel:build",
    r"awgn(?P<number>-?\d\d?\.\d+|-?\d\d?)": "isolect.channels.awgn:build",
    r"rayleigh(?P<number>-?\d\d?\.\d+|-?\d\d?)": "isolect.channels.rayleigh:build",
    r"hybrid_(ae|vae)_(vq[1-9]\d*)": "isolect.channels.halves:build_hybrid",
    r"masked_(ae|vae|vq[1-9]\d*)": "isolect.channels.halves:build_masked",
}
