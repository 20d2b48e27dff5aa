"""Hard attention: a query reads the position with the highest score, or the mean of all that have it.

That choice has no gradient, so training is straight-through. The forward pass is hard, in training too, and the
backward pass treats the weights as if they were the softmax of the scores.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.attention import SoftmaxAttention

# Scores that are equal on paper differ by rounding, and rounding must not break a tie.
TOLERANCE = 1e-5


class AverageHardAttention(SoftmaxAttention):
    needs_mask = True

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout: float) -> Tensor:
        if mask.dtype == torch.bool:  # as torch's attention allows
            mask = torch.where(mask, 0.0, -torch.inf)
        scores = q @ k.mT * q.shape[-1] ** -0.5 + mask  # (batch, heads, S, T)
        highest = scores.amax(-1, keepdim=True)
        chosen = self.choose(scores >= highest - TOLERANCE * highest.abs().clamp(min=1)).to(scores.dtype)
        hard = chosen / chosen.sum(-1, keepdim=True)
        soft = scores.softmax(-1)
        weights = hard + (soft - soft.detach())  # the value of one, and the gradient of the other
        return F.dropout(weights, dropout) @ v

    def choose(self, tied: Tensor) -> Tensor:
        """Which of the positions that tie for the highest score are read."""
        return tied


class HardAttention(AverageHardAttention):
    ties = "leftmost"

    def choose(self, tied: Tensor) -> Tensor:
        rank = tied.cumsum(-1)
        if self.ties == "leftmost":
            return tied & (rank == 1)
        return tied & (rank == rank[..., -1:])


HARD_ATTENTIONS = {"hard": HardAttention, "average-hard": AverageHardAttention}


def harden(model: nn.Module, ties: str) -> int:
    """Makes a model's softmax attention hard, with its weights as they are. Returns how many layers had it."""
    for layer in model.modules():
        is_soft = isinstance(layer, SoftmaxAttention | nn.MultiheadAttention)
        if is_soft and type(layer) is not SoftmaxAttention and not isinstance(layer, AverageHardAttention):
            raise ValueError(f"only SoftmaxAttention can be made hard, and {type(layer).__name__} would stay soft")
    layers = [layer for layer in model.modules() if type(layer) is SoftmaxAttention]
    for layer in layers:
        layer.__class__ = AverageHardAttention if ties == "average" else HardAttention
        if isinstance(layer, HardAttention):
            layer.ties = ties
    return len(layers)
