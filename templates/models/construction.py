"""One softmax head that solves retrieval at width m + 2 (arXiv:2610.32104, G.4), with its weights set by hand."""

import math

import torch
from torch import nn

from models.transformer import Transformer


@torch.no_grad()
def retriever(m: int, sharpness: float = 10.0) -> Transformer:
    """Each wrong bit of a key costs about `sharpness` in its score. The query also attends to itself, but its own
    value is 0, so the sign of what it reads is that of the matching item."""
    width = m + 2
    model = Transformer(4, [2, 3], input_size=m + 1, hidden_size=width, num_layers=1, num_heads=1)
    for layer in model.modules():
        if isinstance(layer, nn.Linear):  # so the feed-forward block adds nothing
            for parameter in layer.parameters():
                parameter.zero_()

    # LayerNorm subtracts the mean, which would leak an item's value into its key. Embedded along m + 1 orthonormal
    # directions whose entries sum to zero, an input is only rescaled, and all the items by the same factor.
    directions = torch.linalg.qr(torch.eye(width)[:, :-1] - 1 / width).Q.T  # (m + 1, width)
    key, value = directions[:m], directions[m]
    weights = dict(model.named_parameters())
    weights["embedding.weight"].copy_(directions.T)
    weights["blocks.0.attention.query.weight"][:m] = key * sharpness * math.sqrt(width) / 2
    weights["blocks.0.attention.key.weight"][:m] = key
    weights["blocks.0.attention.value.weight"][0] = value
    weights["blocks.0.attention.output.weight"][:, 0] = value
    weights["head.weight"].copy_(torch.stack([-value, value]))
    return model
