"""Turns huge image dumps into training-ready arrays.

Names load on first use, so that reading a dataset imports numpy and nothing heavier.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pixmill.base.errors import DatasetError as DatasetError
from pixmill.base.errors import ImageError as ImageError
from pixmill.base.errors import PixmillError as PixmillError
from pixmill.base.errors import RunError as RunError
from pixmill.base.errors import SourceError as SourceError
from pixmill.base.errors import StorageError as StorageError
from pixmill.base.errors import UsageError as UsageError
from pixmill.base.version import __version__ as __version__

if TYPE_CHECKING:
    from pixmill.augmenting.api import augment as augment
    from pixmill.base.observer import Observer as Observer
    from pixmill.editing.api import edit as edit
    from pixmill.exporting.api import export as export
    from pixmill.pipeline.api import append as append
    from pixmill.pipeline.api import convert as convert
    from pixmill.pipeline.api import generate_from_directory as generate_from_directory
    from pixmill.pipeline.inspection import inspect as inspect
    from pixmill.pipeline.summary import Summary as Summary
    from pixmill.review.audit import audit as audit
    from pixmill.store.cifar.reader import load_cifar_batch as load_cifar_batch
    from pixmill.store.dataset import Dataset as Dataset
    from pixmill.store.opening import open as open
    from pixmill.store.remote.pulling import pull as pull
    from pixmill.store.remote.pushing import push as push
    from pixmill.store.verify import verify as verify
    from pixmill.train.augment import Augment as Augment
    from pixmill.train.detection import DetectionLoader as DetectionLoader
    from pixmill.train.loader import Loader as Loader
    from pixmill.train.mosaic import Mosaic as Mosaic
    from pixmill.train.samples.mixing import mix as mix
    from pixmill.train.view_specs import View as View

_HOMES = {
    "augment": "augmenting.api",
    "audit": "review.audit",
    "Augment": "train.augment",
    "DetectionLoader": "train.detection",
    "Mosaic": "train.mosaic",
    "Loader": "train.loader",
    "mix": "train.samples.mixing",
    "View": "train.view_specs",
    "edit": "editing.api",
    "export": "exporting.api",
    "load_cifar_batch": "store.cifar.reader",
    "convert": "pipeline.api",
    "append": "pipeline.api",
    "generate_from_directory": "pipeline.api",
    "inspect": "pipeline.inspection",
    "Observer": "base.observer",
    "Summary": "pipeline.summary",
    "Dataset": "store.dataset",
    "open": "store.opening",
    "verify": "store.verify",
    "push": "store.remote.pushing",
    "pull": "store.remote.pulling",
}
_IN_TORCH = ("CIFAR", "DetectionDataset", "SourceDataset", "TorchDataset", "TorchLoader")
_HINTS = {
    **dict.fromkeys(_IN_TORCH, "; import it from pixmill.torch"),
    **dict.fromkeys(("load", "load_dataset"), "; pixmill.open reads a dataset"),
    "DataLoader": "; pixmill.Loader serves batches",
}


def _load(name: str) -> Any:
    if name == "torch":
        return import_module("pixmill.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'pixmill' has no attribute {name!r}{_HINTS.get(name, '')}")
    value = globals()[name] = getattr(import_module(f"pixmill.{_HOMES[name]}"), name)
    return value


if not TYPE_CHECKING:  # A type checker would otherwise accept any misspelt name.
    __getattr__ = _load


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
