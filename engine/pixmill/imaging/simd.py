"""Pillow-SIMD as a resizer beside stock Pillow: built without codecs, and imported under a private name."""

import importlib
import importlib.util
import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from functools import cache
from pathlib import Path
from types import ModuleType

import numpy as np
from PIL import Image

from pixmill.base.errors import RunError
from pixmill.system.machine import BUILDS_WITH_CC

_REQUIREMENT = "pillow-simd==12.1.1.post0"
_CODECS = ("jpeg", "zlib", "tiff", "freetype", "webp", "lcms", "xcb", "jpeg2000", "avif", "imagequant", "raqm")
_PACKAGE = "_pixmill_simd"


def home() -> Path:
    """Return the folder that Pillow-SIMD is installed in.

    It is inside the environment unless PIXMILL_SIMD_DIR names another.
    """
    return Path(os.environ.get("PIXMILL_SIMD_DIR") or Path(sysconfig.get_path("platlib"), "pixmill-simd"))


@cache
def version() -> str | None:
    """Return Pillow-SIMD's version, or None where it is not built or cannot run. This is quicker than `load`."""
    entry = home() / "PIL" / "__init__.py"
    if not entry.is_file() or not _has_avx2():
        return None
    spec = importlib.util.spec_from_file_location(_PACKAGE, entry)
    assert spec and spec.loader
    package = sys.modules[_PACKAGE] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(package)
        core = importlib.import_module(f"{_PACKAGE}._imaging")
    except ImportError:
        return None
    return str(package.__version__) if package.__version__ == core.PILLOW_VERSION else None


def load() -> ModuleType | None:
    """Return Pillow-SIMD's `Image` module, or None where it is not built or cannot run."""
    return importlib.import_module(f"{_PACKAGE}.Image") if version() else None


def adopt(simd: ModuleType, image: Image.Image) -> Image.Image:
    """Return an L or RGB image as an image of Pillow-SIMD's."""
    try:
        adopted: Image.Image = simd.fromarrow(image, image.mode, image.size)
    except ValueError:  # Only an image that lies in one block of memory can be shared.
        adopted = simd.new(image.mode, image.size, None)
        for top in range(0, image.height, 64):
            strip = image.crop((0, top, image.width, min(top + 64, image.height)))
            adopted.paste(simd.frombytes(image.mode, strip.size, strip.tobytes()), (0, top))
    return adopted


def obstacle() -> str | None:
    """Return why Pillow-SIMD cannot be built on this machine, or None if it can."""
    if not BUILDS_WITH_CC:
        return "it is not built on Windows"
    if not _has_avx2():
        return f"it needs an x86-64 processor with AVX2, which this {platform.machine()} one is not"
    if not shutil.which(_compiler().split()[0]):
        return "there is no C compiler; install gcc or clang"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's headers are missing; install python3-dev"
    if importlib.util.find_spec("pip") is None:
        return "this environment has no pip; run `python -m ensurepip`"
    return None


def install() -> None:
    """Build Pillow-SIMD into `home()`, which appears whole or not at all."""
    if reason := obstacle():
        raise RunError(f"Pillow-SIMD cannot be built, so stock Pillow resizes: {reason}")
    target = home()
    if target.exists() and any(target.iterdir()) and not (target / "PIL").is_dir():
        raise RunError(f"{target} holds other files; set PIXMILL_SIMD_DIR to an empty folder")
    try:
        target.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(dir=target, prefix=".build-")
    except OSError as error:
        raise RunError(f"{target}: {error.strerror}; set PIXMILL_SIMD_DIR to a folder that you can write to") from None
    with staging as folder:
        # pip's cache is keyed without the compiler's flags, and could serve a build that lacks AVX2.
        command = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-cache-dir", "--no-binary", "pillow-simd"]
        command += ["--target", folder, *(f"--config-settings={codec}=disable" for codec in _CODECS), _REQUIREMENT]
        build = subprocess.run(command, env={**os.environ, "CC": f"{_compiler()} -mavx2"}, capture_output=True)
        if build.returncode:
            lines = build.stderr.decode(errors="replace").strip().splitlines()
            cause = next((line for line in reversed(lines) if "error" in line.lower()), "no message").strip()
            raise RunError(f"building Pillow-SIMD failed, so stock Pillow resizes: {cause}")
        shutil.rmtree(target / "PIL", ignore_errors=True)
        Path(folder, "PIL").rename(target / "PIL")
    version.cache_clear()


def _compiler() -> str:
    return os.environ.get("CC") or "cc"


def _has_avx2() -> bool:
    core = "numpy.core" if np.__version__.startswith("1.") else "numpy._core"
    return bool(importlib.import_module(f"{core}._multiarray_umath").__cpu_features__.get("AVX2"))
