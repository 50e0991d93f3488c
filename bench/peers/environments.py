"""A peer's own Python environment, which lasts as long as the race."""

import subprocess
import sys
import venv
from pathlib import Path

REQUIREMENTS = {
    "OpenCV": ["opencv-python-headless", "pillow"],
    "torchvision": ["torchvision"],
    "DALI": ["nvidia-dali-cuda120", "numpy"],
    "img2dataset": ["img2dataset"],
}
"""The first of each is the peer itself."""


class Unavailable(Exception):
    """A contestant cannot be installed or run here, or its output is wrong."""


def last_line(text: str) -> str:
    return (text.strip().splitlines() or ["no message"])[-1]


def build(peer: str, folder: Path) -> Path:
    """Install `peer` into a new environment in `folder`, and return its interpreter."""
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    install = ["install", "--quiet", "--no-compile", "--no-cache-dir", *REQUIREMENTS[peer]]
    done = subprocess.run(
        ["nice", sys.executable, "-m", "pip", "--python", python, *install], capture_output=True, text=True
    )
    if done.returncode:
        raise Unavailable(f"it cannot be installed: {last_line(done.stderr)}")
    return python


def version(peer: str, python: Path) -> str:
    ask = "import sys, importlib.metadata; print(importlib.metadata.version(sys.argv[1]))"
    try:
        done = subprocess.run([python, "-c", ask, REQUIREMENTS[peer][0]], capture_output=True, text=True)
    except OSError as error:
        raise Unavailable(f"{python}: {error.strerror}") from None
    if done.returncode:
        raise Unavailable(f"{python} lacks {REQUIREMENTS[peer][0]}")
    return done.stdout.strip()
