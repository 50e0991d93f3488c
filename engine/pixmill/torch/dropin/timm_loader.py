"""`create_loader`: timm's, around pixmill's `DataLoader`."""

from typing import Any

from torch.utils.data import DataLoader as TorchDataLoader

from pixmill.torch.dropin.loader import DataLoader


def create_loader(*arguments: Any, **options: Any) -> Any:
    """Return what `timm.data.create_loader` does, with pixmill's `DataLoader` in place of PyTorch's.

    With timm's prefetcher, that is the result's `loader`. `use_multi_epochs_loader` becomes `persistent_workers`.
    """
    import timm.data

    if options.pop("use_multi_epochs_loader", False):
        options["persistent_workers"] = True
    made = timm.data.create_loader(*arguments, **options)
    if type(loader := getattr(made, "loader", made)) is TorchDataLoader:
        loader.__class__ = DataLoader  # timm takes no class, and ours has no state of its own.
    return made
