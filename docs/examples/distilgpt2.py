"""Compiles a pretrained language model with the proved passes, and checks it against eager and stock Inductor.

Needs the `models` extra and a C++ compiler, and downloads distilbert/distilgpt2 (350 MB) from huggingface.co.
"""

from collections import Counter

import torch
from torch._dynamo.testing import CompileCounterWithBackend
from transformers import AutoModelForCausalLM, AutoTokenizer

from fxproof.passes.observers import observing

NAME = "distilbert/distilgpt2"
SENTENCES = [
    "The capital of France is",
    "A compiler may rewrite a program only when nobody can tell the",
    "She opened the window, looked out over the harbour, and saw that the last of the fishing boats had already",
]


class Folds(Counter):
    """Counts the proved folds by pass."""

    def started(self, gm):
        pass

    def finished(self, gm, audit):
        self.update(remark.pass_name for remark in audit.applied)


def next_tokens(backend):
    """Checks each sentence's logits against eager's. Returns the next tokens and the number of compiles."""
    torch.compiler.reset()
    counter = CompileCounterWithBackend(backend)
    compiled = torch.compile(model, backend=counter, dynamic=True)
    tokens = []
    for inputs, expected in zip(batches, eager_logits):
        logits = compiled(**inputs).logits
        torch.testing.assert_close(logits, expected, rtol=1e-4, atol=1e-3)
        tokens.append(logits[0, -1].argmax().item())
    return tokens, counter.frame_count


torch.set_grad_enabled(False)
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModelForCausalLM.from_pretrained(NAME, use_cache=False).eval()
batches = [tokenizer(sentence, return_tensors="pt") for sentence in SENTENCES]
eager_logits = [model(**inputs).logits for inputs in batches]

# A warm cache calls no pass, and then there would be no folds to count.
with observing(folds := Folds()), torch._inductor.config.patch(fx_graph_cache=False):
    tokens, compiles = next_tokens("fxproof")
_, stock_compiles = next_tokens("inductor")

for sentence, token in zip(SENTENCES, tokens):
    print(f"{sentence} ->{tokenizer.decode(token)}")
print(f"{folds.total()} proved folds:", ", ".join(f"{name} {count}" for name, count in folds.most_common()))
print(f"compiles: {compiles}, and {stock_compiles} with stock Inductor")

assert tokens == [logits[0, -1].argmax().item() for logits in eager_logits]
assert folds.total() > 0
assert compiles <= stock_compiles
