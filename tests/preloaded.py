"""What the server of forking.py does before it forks."""

import gc
from importlib import import_module

from PIL import Image

from pixmill.imaging import build

# A child runs its parent's main script again, which imports pytest.
for name in ("forking", "pytest", "pixmill.pipeline.api", "pixmill.cli.startup", "pixmill.cli.app"):
    import_module(name)
build.available()
Image.init()
gc.freeze()
