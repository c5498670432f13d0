# The handshake's figures, each on all of the config's datasets.


rule handshake_pictures:
    """A stranger, before and after the handshake."""
    input:
        build.figure("handshake_pictures"),
    localrule: True


rule handshake_summary:
    """The handshake in short."""
    input:
        build.figure("handshake_summary"),
    localrule: True


rule handshake:
    """The handshake, by method and cost."""
    input:
        build.figure("handshake"),
    localrule: True


rule controls:
    """Controls: independent against common initial weights."""
    input:
        build.figure("controls"),
    localrule: True


rule rate_distortion:
    """Rate and distortion after the handshake."""
    input:
        build.figure("rate_distortion"),
    localrule: True


rule noise:
    """Bits that flip in transit."""
    input:
        build.figure("noise"),
    localrule: True


rule why_vae:
    """Where the loss of vae comes from."""
    input:
        build.figure("why_vae"),
    localrule: True


rule understanding:
    """Strangers before and after the handshake."""
    input:
        build.figure("understanding"),
    localrule: True


rule handshake_longer:
    """The handshake between agents trained five times as long."""
    input:
        build.figure("handshake_longer"),
    localrule: True
