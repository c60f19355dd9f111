"""Writes the weighted mean of embedders that share a base, in f16, with the last one's other files.

Usage: average_weights.py OUT FOLDER:SHARE...
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file


def load(folder: Path) -> dict[str, NDArray[np.float32]]:
    """With the first token type added to the positions, as `train` saves an embedder."""
    weights = {name: w.astype(np.float32) for name, w in load_file(folder / "model.safetensors").items()}
    types = weights["embeddings.token_type_embeddings.weight"]
    weights["embeddings.position_embeddings.weight"] += types[0]
    weights["embeddings.token_type_embeddings.weight"] = types - types[0]
    return weights


def main(out: Path, parts: list[tuple[Path, float]]) -> None:
    shutil.copytree(parts[-1][0], out, dirs_exist_ok=True)
    models = [(load(folder), share) for folder, share in parts]
    mean = {name: np.sum([w[name] * share for w, share in models], axis=0) for name in models[-1][0]}
    save_file(
        {name: w.astype(np.float16) for name, w in mean.items()}, out / "model.safetensors", {"format": "pt"}
    )


if __name__ == "__main__":
    named = (argument.rsplit(":", 1) for argument in sys.argv[2:])
    main(Path(sys.argv[1]), [(Path(folder), float(share)) for folder, share in named])
