"""The handshake's methods. Each maps `Pilots` to a `LocalMap`."""

METHODS = {
    "refined": "isolect.translation.methods.refined:fit",
    "ridge": "isolect.translation.methods.ridge:fit",
    "procrustes": "isolect.translation.methods.procrustes:fit",
    "relative": "isolect.translation.methods.relative:fit",
    "conv1": "isolect.translation.methods.convolutional:fit_one",
    "conv2": "isolect.translation.methods.convolutional:fit_two",
}
