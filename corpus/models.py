"""Small, seeded, randomly initialised models. Nothing is downloaded.

`model, inputs = MODELS[name](layers=2)`, then `model(**inputs(batch, length))`.
Lengths go up to 512. The vision models take one image size and ignore `length`.
`builtin` and "Recommender" need torch alone; the others need transformers.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn

Inputs = Callable[[int, int], dict[str, Tensor]]

VOCAB, WIDTH, HEADS = 128, 64, 4
SIZES = dict(hidden_size=WIDTH, num_attention_heads=HEADS, intermediate_size=96)
DECODER = dict(SIZES, vocab_size=VOCAB, num_key_value_heads=2, use_cache=False)


class Builder(Protocol):
    def __call__(self, layers: int = 2) -> tuple[nn.Module, Inputs]:
        """The model in eval mode, and a function from batch size and length to its keyword arguments."""


class Classifier(nn.Module):
    """Attention over padded text, written with the habits that leave work for a pass.

    Some of that work folds for every size, and some only looks as if it would.
    """

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(VOCAB, WIDTH), nn.Embedding(512, WIDTH)
        self.projections = nn.ModuleList(nn.Linear(WIDTH, 3 * WIDTH) for _ in range(layers))
        self.head = nn.Linear(2 * WIDTH, 2)

    @staticmethod
    def attend(projected: Tensor, attention_mask: Tensor) -> Tensor:
        query, key, value = projected.chunk(3, -1)
        padding = (attention_mask == 0).unsqueeze(1).repeat(1, query.shape[1], 1)
        scores = (query @ key.transpose(1, 2) / WIDTH**0.5).masked_fill(padding, -1e4)
        return scores.softmax(-1) @ value

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        batch, length = input_ids.shape
        states = [self.tokens(input_ids) + self.positions(torch.arange(length).repeat(batch, 1))]
        for projection in self.projections:
            states.append(states[-1] + self.attend(projection(states[-1]), attention_mask))
        mixed = torch.stack(states).sum(0)
        kept = (attention_mask != 0).unsqueeze(2)
        mean = (kept.float() * mixed).sum(1) / torch.where(kept, 1.0, 0.0).sum(1)
        first = mixed[:, :1].sum(1)
        return self.head(torch.cat([torch.cat([first[:, :8], first[:, 8:]], 1), mean], 1))


class Recommender(nn.Module):
    """DLRM's dot interaction, a factorisation machine and DIN's attention over a padded click history."""

    DENSE, FIELDS, BAGS, BAG_SIZE, DIM = 13, 6, 4, 5, 16
    pairs: Tensor

    def __init__(self, layers: int) -> None:
        super().__init__()
        d, features = self.DIM, 1 + self.FIELDS + self.BAGS
        self.fields = nn.ModuleList(nn.Embedding(VOCAB, d) for _ in range(self.FIELDS))
        self.wide = nn.ModuleList(nn.Embedding(VOCAB, 1) for _ in range(self.FIELDS))
        self.tags, self.items, self.categories = (nn.Embedding(VOCAB, d) for _ in range(3))
        self.bottom = self.mlp(self.DENSE, layers, d)
        self.attention = self.mlp(8 * d, layers, 1)
        self.top = self.mlp(features * d + features * (features - 1) // 2 + 6 * d, layers, 1)
        self.register_buffer("pairs", torch.triu_indices(features, features, 1))

    @staticmethod
    def mlp(first: int, layers: int, last: int) -> nn.Module:
        hidden = [m for k in range(layers) for m in (nn.Linear(WIDTH if k else first, WIDTH), nn.ReLU())]
        return nn.Sequential(*hidden, nn.Linear(WIDTH, last))

    def goods(self, ids: Tensor) -> Tensor:
        return torch.cat([self.items(ids[..., 0]), self.categories(ids[..., 1])], -1)

    def forward(
        self, dense: Tensor, sparse: Tensor, tags: Tensor, target: Tensor, history: Tensor, history_length: Tensor
    ) -> Tensor:
        # Also makes these sizes static.
        if sparse.shape[1] != self.FIELDS or tags.shape[1] != self.BAGS * self.BAG_SIZE:
            raise ValueError("wrong number of features")
        dense = self.bottom(torch.cat([dense[:, :8].log1p(), dense[:, 8:]], 1))
        fields = [table(sparse[:, k : k + 1]) for k, table in enumerate(self.fields)]
        wide = torch.cat([table(sparse[:, k : k + 1]) for k, table in enumerate(self.wide)], -1).sum(-1)
        bags = [self.tags(tags[:, k * self.BAG_SIZE : (k + 1) * self.BAG_SIZE]).sum(1) for k in range(self.BAGS)]

        features = torch.cat([dense.unsqueeze(1), torch.cat(fields, 1), torch.stack(bags, 1)], 1)
        dots = torch.bmm(features, features.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        fm = 0.5 * (torch.cat(fields, 1).sum(1) ** 2 - (torch.cat(fields, 1) ** 2).sum(1)).sum(1, keepdim=True)

        length = history.shape[1]
        query, keys = self.goods(target), self.goods(history)
        queries = query.unsqueeze(1).repeat(1, length, 1)
        scores = self.attention(torch.cat([queries, keys, queries - keys, queries * keys], -1)).transpose(1, 2)
        valid = torch.arange(length).repeat(len(history), 1) < history_length.view(-1, 1)
        scores = torch.where(valid.unsqueeze(1), scores, torch.ones_like(scores) * (1 - 2**32))
        interest = (scores.softmax(-1) @ keys).squeeze(1)
        mask = (torch.arange(length) < history_length.unsqueeze(1)).float().unsqueeze(2).repeat(1, 1, keys.shape[2])
        average = (keys * mask).sum(1) / history_length.unsqueeze(1).float().clamp(min=1)

        deep = self.top(torch.cat([features.flatten(1), dots, torch.cat([query, interest, average], 1)], 1))
        return torch.sigmoid(deep + fm + wide).squeeze(1)


def _clicks(batch: int, length: int) -> dict[str, Tensor]:
    g, r = torch.Generator().manual_seed(1), Recommender
    shapes = dict(sparse=(r.FIELDS,), tags=(r.BAGS * r.BAG_SIZE,), target=(2,), history=(length, 2))
    return dict(
        {name: torch.randint(VOCAB, (batch, *shape), generator=g) for name, shape in shapes.items()},
        dense=torch.rand(batch, r.DENSE, generator=g),
        history_length=torch.randint(1, length + 1, (batch,), generator=g),
    )


def _text(batch: int, length: int) -> dict[str, Tensor]:
    """Token ids; row k ends in k tokens of padding."""
    ids = torch.randint(VOCAB, (batch, length), generator=torch.Generator().manual_seed(1))
    kept = (length - torch.arange(batch)).clamp(min=1)
    return dict(input_ids=ids, attention_mask=(torch.arange(length) < kept[:, None]).long())


def _images(batch: int, length: int) -> dict[str, Tensor]:
    return dict(pixel_values=torch.randn(batch, 3, 32, 32, generator=torch.Generator().manual_seed(1)))


def _roughen(model: nn.Module) -> nn.Module:
    """Biases start as zeros and norm weights as ones, which would hide a rewrite that drops them."""
    for t in model.state_dict().values():
        if t.is_floating_point() and t.min() == t.max():
            t.add_(0.1 * torch.rand_like(t))
    return model


def _builder(make: Callable[[int], nn.Module], inputs: Inputs) -> Builder:
    def build(layers: int = 2) -> tuple[nn.Module, Inputs]:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return _roughen(make(layers)).eval(), inputs

    return build


def _transformers() -> Any:
    try:
        import transformers
    except ModuleNotFoundError as error:
        message = "this sample model needs transformers: install it, or fxproof with its `models` extra"
        raise ModuleNotFoundError(message, name="transformers") from error
    return transformers


def _bert(n: int) -> nn.Module:
    hf = _transformers()
    return hf.BertModel(hf.BertConfig(num_hidden_layers=n, vocab_size=VOCAB, **SIZES))


def _gpt2(n: int) -> nn.Module:
    hf = _transformers()
    tokens = dict(vocab_size=VOCAB, bos_token_id=0, eos_token_id=0)
    return hf.GPT2LMHeadModel(hf.GPT2Config(n_layer=n, n_embd=WIDTH, n_head=HEADS, use_cache=False, **tokens))


def _llama(n: int) -> nn.Module:
    hf = _transformers()
    return hf.LlamaForCausalLM(hf.LlamaConfig(num_hidden_layers=n, **DECODER))


def _mixtral(n: int) -> nn.Module:
    hf = _transformers()
    experts = dict(num_local_experts=4, num_experts_per_tok=2, experts_implementation="batched_mm")
    return hf.MixtralForCausalLM(hf.MixtralConfig(num_hidden_layers=n, **experts, **DECODER))


def _vit(n: int) -> nn.Module:
    hf = _transformers()
    return hf.ViTModel(hf.ViTConfig(num_hidden_layers=n, image_size=32, patch_size=8, **SIZES))


def _swin(n: int) -> nn.Module:
    """One stage; every second block shifts its windows. Symbolic image sizes make it take a minute to trace."""
    hf = _transformers()
    shape = dict(image_size=32, patch_size=4, window_size=4, embed_dim=48)
    return hf.SwinModel(hf.SwinConfig(depths=[n], num_heads=[HEADS], **shape))


builtin = _builder(Classifier, _text)

MODELS: dict[str, Builder] = {
    "Recommender": _builder(Recommender, _clicks),
    "BERT": _builder(_bert, _text),
    "GPT-2": _builder(_gpt2, _text),
    "Llama": _builder(_llama, _text),
    "Mixtral": _builder(_mixtral, _text),
    "ViT": _builder(_vit, _images),
    "Swin": _builder(_swin, _images),
}
