"""A published baseline: orthogonal Procrustes (Maiorca et al. 2023, arXiv:2311.00664)."""

import torch

from isolect.translation.methods.pilots import Pilots
from isolect.translation.translator import LocalMap


def fit(pilots: Pilots) -> LocalMap:
    """Standardise both spaces, rotate one onto the other, and undo the listener's scaling.

    Every cell of every anchor counts as one pair of vectors, which gives the baseline h x w times
    the pairs that flattened latents would. The thin SVD equals padding the narrower space.
    """
    heard, own = (pilots.on_grid(vectors).flatten(0, 2) for vectors in (pilots.heard, pilots.own))
    heard_spread, heard_mean = torch.std_mean(heard, dim=0, correction=0)
    own_spread, own_mean = torch.std_mean(own, dim=0, correction=0)
    heard_scale, own_scale = (torch.where(s > 0, 1 / s, 0) for s in (heard_spread, own_spread))
    agreement = ((heard - heard_mean) * heard_scale).T @ ((own - own_mean) * own_scale)
    left, _, right = (part.to(own) for part in torch.linalg.svd(agreement.cpu(), False))
    linear = torch.cat([right * own_spread, own_mean[None]]).T[:, None, None]
    return LocalMap(mean=heard_mean, basis=heard_scale[:, None] * left, linear=linear)
