"""Makes a PyTorch network take the same side of every kink as Lockstep took.

Rounding can put a ReLU's input on the other side of zero, or make another element the largest of a
pooling window. Either gradient is then right, but they differ by far more than rounding. With the
same choices on both sides, every gradient of every step can be held to one tight bound.
"""

import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

RECTIFIERS = {torch.relu, torch.Tensor.relu, F.relu, F.leaky_relu}
# Of a tensor's largest value. It bounds the layers' error since the rectifier before.
ROUNDING = 1e-4


class OurRectifiers(TorchFunctionMode):
    """Within it, each rectifier checks that Lockstep's output agrees with its own to rounding, and
    then has Lockstep's output and slopes. `step` is a step of step_probe's trace."""

    def __init__(self, step):
        super().__init__()
        self.ours = [torch.from_numpy(data[...]) for data in step["activations"].values()]
        self.ours = [y.movedim(-1, 1) for y in self.ours]

    def nearest(self, theirs):
        """Found by value, since the two networks need not run their branches in one order."""
        alike = [y for y in self.ours if y.squeeze().shape == theirs.squeeze().shape]
        ours = min((y.reshape(theirs.shape) for y in alike), key=lambda y: (y - theirs).abs().max())
        gap, largest = (ours - theirs).abs().max(), theirs.abs().max()
        assert gap <= ROUNDING * largest, f"{list(theirs.shape)}: off by {gap} of {largest}"
        return ours

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function not in RECTIFIERS:
            return function(*args, **kwargs or {})
        x, leak = args[0], kwargs["negative_slope"] if function is F.leaky_relu else 0
        ours = self.nearest(F.leaky_relu(x.detach(), leak))
        y = x.where(ours > 0, leak * x)
        return ours + (y - y.detach())
