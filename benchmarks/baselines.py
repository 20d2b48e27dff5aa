"""What we are measured against, in plain PyTorch. As a script: baselines.py DEPTH K SEED trains the post's model."""

import random
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class PostModel(nn.Module):
    """The model of Taha Zahid's post: torch's decoder layers over a memory of zeros, with no positions."""

    def __init__(self, depth: int, dropout: float) -> None:
        super().__init__()
        self.embedding = nn.Embedding(3, 256)
        self.decoder = nn.TransformerDecoder(nn.TransformerDecoderLayer(256, 1, 2048, dropout, batch_first=True), depth)
        self.head = nn.Linear(256, 2)

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.embedding(tokens)
        mask = nn.Transformer.generate_square_subsequent_mask(x.shape[1])
        # One position of memory is the cheapest reading of "a zero memory".
        return self.head(self.decoder(x, torch.zeros_like(x[:, :1]), tgt_mask=mask, tgt_is_causal=True))


class Encoder(nn.Module):
    """Our default architecture in torch's own layers, answering at the last token."""

    def __init__(self, depth: int, width: int) -> None:
        super().__init__()
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.embedding, self.head = nn.Embedding(3, width), nn.Linear(width, 2)
        self.encoder = nn.TransformerEncoder(layer, depth, nn.LayerNorm(width), enable_nested_tensor=False)

    def forward(self, tokens: Tensor) -> Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1])
        return self.head(self.encoder(self.embedding(tokens), mask, is_causal=True)[:, -1:])


def stepper(model: nn.Module, optimizer: torch.optim.Optimizer, clip: bool) -> Callable[[Tensor, Tensor], None]:
    def step(tokens: Tensor, targets: Tensor) -> None:
        optimizer.zero_grad()
        F.cross_entropy(model(tokens).flatten(0, 1), targets.flatten()).backward()
        if clip:
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    return step


def counting_string(k: int) -> tuple[Tensor, Tensor]:
    n = random.randint(201, 250)
    blocks = torch.bucketize(torch.arange(n), torch.tensor(sorted(random.sample(range(1, n), k - 1))), right=True)
    return F.pad(blocks % 2, (1, 0), value=2)[None], F.pad(blocks == k - 1, (1, 0)).long()[None]


def train_post_model(depth: int, k: int, seed: int, seconds: int) -> None:
    deadline = time.monotonic() + seconds
    random.seed(seed)
    torch.manual_seed(seed)
    train, val = ([counting_string(k) for _ in range(count)] for count in (800, 200))
    model = PostModel(depth, dropout=0.1)
    step = stepper(model, torch.optim.Adam(model.parameters(), 1e-4), clip=False)
    for epoch in range(1, 26):
        model.train()
        for tokens, targets in random.sample(train, len(train)):
            step(tokens, targets)
        model.eval()
        with torch.no_grad():
            right = sum(torch.equal(model(tokens).argmax(-1), targets) for tokens, targets in val)
        print(f"epoch {epoch}: sequence accuracy {right / len(val):.1%}")
        if right == len(val) or time.monotonic() > deadline:
            return


if __name__ == "__main__":
    train_post_model(*map(int, sys.argv[1:]))
