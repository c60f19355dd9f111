"""The second paper's generators in PyTorch: the reference for our tests, and the peer for speed."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence


def padded(sequences: list[list[int]], fill: int = 0) -> Tensor:
    return pad_sequence([torch.tensor(ids) for ids in sequences], True, fill)


class Seq2Seq(nn.Module):
    """On nn.LSTM; or, for an MTRNN, on nn.RNN, which is what it is when every tau is 1."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        config = json.loads((folder / "config.json").read_text())
        width, kind = config["hidden_size"], nn.RNN if config["tau"] else nn.LSTM
        self.embedding = nn.Embedding(config["vocab_size"], config["embedding_size"])
        self.encoder, self.decoder = (
            kind(
                config["embedding_size"], width, config["layers"], batch_first=True, dropout=config["dropout"]
            )
            for _ in range(2)
        )
        projections = {name: nn.Linear(width, width) for name in ("query", "key", "value", "out")}
        self.attention = nn.ModuleDict(projections | {"norm": nn.LayerNorm(width)})
        self.output, self.drop = nn.Linear(width, config["vocab_size"]), nn.Dropout(config["dropout"])
        self.load_state_dict(load_file(folder / "model.safetensors"))

    def encode(self, prompts: list[list[int]]) -> tuple[list[Tensor], Any]:
        lengths = torch.tensor([len(ids) for ids in prompts])
        x = self.drop(self.embedding(padded(prompts)))
        # Packing keeps padding out of the last state; one length needs none, and is faster without.
        if lengths.min() == lengths.max():
            x, state = self.encoder(x)
        else:
            packed, state = self.encoder(pack_padded_sequence(x, lengths, True, False))
            x = pad_packed_sequence(packed, True)[0]
        mask = torch.arange(x.shape[1]) < lengths[:, None, None]
        return [self.attention["key"](x), self.attention["value"](x), mask], state

    def decode(self, tokens: Tensor, memory: list[Tensor], state: Any) -> tuple[Tensor, Any]:
        """What the output layer reads."""
        x, state = self.decoder(self.drop(self.embedding(tokens)), state)
        mixed = nn.functional.scaled_dot_product_attention(self.attention["query"](x), *memory)
        return self.drop(self.attention["norm"](x + self.drop(self.attention["out"](mixed)))), state

    def forward(self, prompts: Tensor, decoder_input_ids: Tensor) -> Tensor:
        return self.output(self.decode(decoder_input_ids, *self.encode(prompts.tolist()))[0])

    def loss(self, prompts: list[list[int]], replies: list[list[int]]) -> Tensor:
        x, _ = self.decode(padded([reply[:-1] for reply in replies]), *self.encode(prompts))
        labels = padded([reply[1:] for reply in replies], -1)
        return nn.functional.cross_entropy(self.output(x[labels >= 0]).float(), labels[labels >= 0])

    def generate(self, prompts: list[list[int]], steps: int) -> Tensor:
        memory, state = self.encode(prompts)
        tokens = [torch.zeros(len(prompts), 1, dtype=torch.long)]
        for _ in range(steps):
            x, state = self.decode(tokens[-1], memory, state)
            tokens.append(self.output(x).argmax(-1))
        return torch.cat(tokens, 1)
