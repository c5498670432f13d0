"""One of two ranks with unlike data, beside a quantiser that sees the data of both."""

import os
import sys
from datetime import timedelta

import torch
from torch import distributed, nn

from isolect import MultiTokenQuantizer
from isolect.channels.lookup import build_channel
from isolect.channels.settings import ChannelSettings

rank = int(sys.argv[1])
os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
distributed.init_process_group(
    "gloo", f"file://{sys.argv[2]}", timedelta(seconds=120), world_size=2, rank=rank
)
data = torch.Generator().manual_seed(0)
for recipe in "robust", "reference":
    torch.manual_seed(rank)
    shared = MultiTokenQuantizer(4, 2, 8, decay=0.5, recipe=recipe)
    scale = nn.PReLU(init=1.0)  # the identity, with a parameter for DistributedDataParallel
    model = nn.parallel.DistributedDataParallel(nn.Sequential(scale, shared))
    alone = MultiTokenQuantizer(4, 2, 8, decay=0.5, recipe=recipe, distributed=False)
    alone.load_state_dict(shared.state_dict())
    for step in range(16):
        # The second rank's batch is of another size, and once empty. Its data moves, so codes die.
        sizes, shift = (12, 0 if step == 3 else 7), 10 if step < 5 else -10
        batches = [torch.randn(n, 4, generator=data) + k * shift for k, n in enumerate(sizes)]
        if step == 2:
            batches[1][0, 0] = torch.inf
        torch.manual_seed(step + 100 * rank)
        sent = model(batches[rank])
        sent.loss.backward()
        torch.manual_seed(step)
        wanted = alone(torch.cat(batches)).indices.split(sizes)[rank]
        assert torch.equal(sent.indices, wanted)
        torch.testing.assert_close(shared.state_dict(), alone.state_dict(), rtol=1e-4, atol=1e-4)

# An agent's channel shares nothing: if it did, this rank would wait for the other in vain.
if rank == 0:
    isolated = build_channel(ChannelSettings(channel="rvq2", latent_dim=4, codebook_size=4))
    assert isolated(torch.ones(5, 4)).vectors.equal(torch.ones(5, 4))
distributed.barrier()
distributed.destroy_process_group()
