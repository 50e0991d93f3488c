"""Datasets and loaders for PyTorch."""

from pixmill.base.errors import install_hint

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(f"pixmill.torch needs PyTorch; {install_hint('torch')}", name="torch") from None

from pixmill.torch.cifar import CIFAR
from pixmill.torch.dataset import TorchDataset
from pixmill.torch.detection import DetectionDataset
from pixmill.torch.dropin.loader import DataLoader
from pixmill.torch.dropin.timm_loader import create_loader
from pixmill.torch.loader import TorchLoader
from pixmill.torch.source import SourceDataset

__all__ = ["CIFAR", "DataLoader", "DetectionDataset", "SourceDataset", "TorchDataset", "TorchLoader", "create_loader"]
