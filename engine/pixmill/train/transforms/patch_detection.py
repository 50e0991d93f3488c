"""Detects whether an object of a known library class has hooks or patched methods."""

import sys
from typing import Any

from pixmill.train.transforms.form import NotNative

_LIBRARIES = ("torch", "torchvision", "timm")
_METHODS = ("__call__", "forward", "transform", "make_params", "get_params", "_erase", "_augmentation_space")
_HOOKS = ("_forward_hooks", "_forward_pre_hooks")


def check_original(transform: Any) -> None:
    """Raise `NotNative` if the transform has hooks, or if a method was replaced on it or on its class."""
    own, kind = vars(transform), type(transform)
    if patched := [name for name in own if hasattr(kind, name)]:
        raise NotNative(f"its {patched[0]} has been replaced")
    for name in _METHODS:
        home = getattr(getattr(kind, name, None), "__globals__", {}).get("__name__", "")
        if any(name in vars(base) for base in kind.__mro__) and home.partition(".")[0] not in _LIBRARIES:
            raise NotNative(f"its class's {name} has been replaced")
    modules = sys.modules.get("torch.nn.modules.module")
    if any(name in own and (own[name] or getattr(modules, f"_global{name}", None)) for name in _HOOKS):
        raise NotNative("it has hooks")
