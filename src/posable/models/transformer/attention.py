"""The pre-norm transformer layers of section 4.1. Each part adds its result to its input."""

from torch import Tensor, nn
from torch.nn import functional as F

from posable.models.transformer.config import Architecture


class Attention(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        inner = config.heads * config.head_width
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.query, self.key, self.value = (nn.Linear(config.width, inner, bias=False) for _ in range(3))
        self.out = nn.Linear(inner, config.width)

    def forward(self, x: Tensor, memory: Tensor | None = None) -> Tensor:
        """Attend from x to the memory, or to x itself. Both are [N, tokens, width], and share one layer norm."""
        asking = self.norm(x)
        asked = asking if memory is None else self.norm(memory)
        parts = self.query(asking), self.key(asked), self.value(asked)
        query, key, value = (part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in parts)
        return x + self.out(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))


class FeedForward(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(config.width)
        self.widen = nn.Linear(config.width, config.hidden_width)
        self.narrow = nn.Linear(config.hidden_width, config.width)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.narrow(F.gelu(self.widen(self.norm(x))))


class EncoderLayer(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor) -> Tensor:
        return self.feed_forward(self.attention(x))


class DecoderLayer(nn.Module):
    def __init__(self, config: Architecture) -> None:
        super().__init__()
        self.attention = Attention(config)
        self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        return self.feed_forward(self.cross_attention(self.attention(x), memory))
