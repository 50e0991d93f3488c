"""Computes image embeddings with a pretrained network."""

import os
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Floats, Pixels
from pixmill.base.display import printable
from pixmill.base.errors import RunError, install_hint

DEFAULT_MODEL = "resnet18.a1_in1k"


class Embedder:
    """A pretrained timm model without its classifier.

    `name` is a timm model's name, an id on the Hugging Face hub, or a folder with `config.json` and weights.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.name = os.fspath(name)
        try:
            import timm
            import torch
        except ImportError:
            raise RunError(f"checking labels needs timm; {install_hint('audit')}") from None
        try:
            network = timm.create_model(_address(self.name), pretrained=True)
            network.reset_classifier(0)
            settings = timm.data.resolve_model_data_config(network)
        except Exception as error:  # timm, the hub's client and the weights' reader each raise their own kinds.
            cause = printable(str(error).strip().partition("\n")[0]) or type(error).__name__
            raise RunError(
                f"--model {printable(self.name)}: cannot be loaded ({cause}); pass a timm name such as "
                f"{DEFAULT_MODEL}, or, without a network, a folder that holds config.json and model.safetensors"
            ) from None
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._network = network.eval().to(self._device, memory_format=torch.channels_last)
        self._channels, *self._size = settings["input_size"]
        self._mean, self._std = (
            255 * torch.tensor(settings[name], device=self._device)[:, None, None] for name in ("mean", "std")
        )

    def __call__(self, images: Pixels) -> Floats:
        """Return float32 (N, D) embeddings of unit length for uint8 (N, C, H, W) images."""
        import torch
        from torch.nn import functional

        with torch.inference_mode():
            batch = torch.from_numpy(images).to(self._device).float()
            if batch.shape[1] != self._channels:
                batch = batch.mean(1, keepdim=True).expand(-1, self._channels, -1, -1)
            batch = functional.interpolate(batch, self._size, mode="bilinear", antialias=True)
            batch = ((batch - self._mean) / self._std).contiguous(memory_format=torch.channels_last)
            return np.asarray(functional.normalize(self._network(batch).flatten(1)).cpu().numpy())


def _address(name: str) -> str:
    if (folder := Path(name).expanduser() / "config.json").is_file():
        return f"local-dir:{folder.parent}"
    return f"hf-hub:{name}" if "/" in name and ":" not in name else name
