"""torch.compile and torch.export, before the quantiser has ever run in this process."""

import copy
import io
import sys

import torch
from torch import nn

from isolect import MultiTokenQuantizer

assert "torch._dynamo" not in sys.modules


class Model(nn.Module):
    def __init__(self, recipe):
        super().__init__()
        self.scale = nn.Parameter(torch.full((4,), 2.0))
        self.quantizer = MultiTokenQuantizer(4, 2, 8, decay=0.5, recipe=recipe)

    def forward(self, inputs, mask=None):
        return tuple(self.quantizer(inputs * self.scale, mask))


torch.manual_seed(0)
batches, mask = torch.randn(8, 10, 4), torch.arange(10) < 7
for recipe, padding, backend in ("robust", None, "inductor"), ("reference", mask, "aot_eager"):
    model = Model(recipe)
    eager = copy.deepcopy(model)
    compiled = torch.compile(model, fullgraph=True, backend=backend)
    for step, batch in enumerate(batches):
        results = []
        for run in compiled, eager:
            torch.manual_seed(step)
            vectors, _, loss = sent = run(batch, padding)
            (vectors.sum() + loss).backward()
            results.append(sent)
        torch.testing.assert_close(*results)
    torch.testing.assert_close(model.state_dict(), eager.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(model.scale.grad, eager.scale.grad)

torch.testing.assert_close(compiled.eval()(batches[0]), eager.eval()(batches[0]))
for training in False, True:
    shapes = [{0: torch.export.Dim("n")}]
    program = torch.export.export(model.train(training), (batches[0],), dynamic_shapes=shapes)
    torch.export.save(program, file := io.BytesIO())
    loaded = torch.export.load(file).module()
    for batch in batches[1:3, :6]:
        torch.testing.assert_close(loaded(batch), eager.train(training)(batch))
