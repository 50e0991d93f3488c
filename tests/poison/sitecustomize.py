"""On a worker's path, this makes marked files crash or hang its decoder, as no file at hand really does."""

import faulthandler
import re
import sys

if re.search("_run_spawned|loky.*--multiprocessing-fork", " ".join(sys.orig_argv)):
    from pixmill.imaging.renderer import Renderer

    _render = Renderer.render

    def _poisoned(self, content, rows):
        if content.endswith(b"CRASH"):
            faulthandler._sigsegv()
        if content.endswith(b"HANG"):
            re.match("(a+)+b", "a" * 100)
        return _render(self, content, rows)

    Renderer.render = _poisoned
