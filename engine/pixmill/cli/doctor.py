"""The `pixmill doctor` command."""

import platform

from pixmill.base.display import byte_size
from pixmill.base.errors import install_hint
from pixmill.base.version import __version__
from pixmill.cli.flags import JsonFlag
from pixmill.cli.output import show, show_json, table


def doctor(as_json: JsonFlag = False) -> None:
    """Show the decoders, codecs, cores and memory in use."""
    import numpy

    from pixmill.base import formats
    from pixmill.imaging import build, simd
    from pixmill.imaging.decode import has_codec
    from pixmill.system import machine

    decoders = build.available()
    codecs = {kind: has_codec(kind) for kind in formats.KINDS}
    missing = {} if "simd" in decoders else {"simd": simd.obstacle() or "run `pixmill install-simd`"}
    if "native" not in decoders:
        missing["native"] = (
            "it was not compiled; install gcc or clang and Python's headers (python3-dev on Debian), then install "
            "pixmill again with `pip install --force-reinstall --no-cache-dir`"
        )
    if not codecs["HEIF"]:
        missing["HEIC"] = install_hint("heic")
    cores, free, budget = machine.usable_cores(), machine.free_memory(), machine.default_budget()
    versions = {"pixmill": __version__, "python": platform.python_version(), "numpy": numpy.__version__}
    if as_json:
        memory = {"free_memory": free, "default_memory": budget}
        show_json({**versions, "decoders": decoders, "missing": missing, "codecs": codecs, "cores": cores, **memory})
        return
    lines = [
        ("versions", ", ".join(f"{name} {version}" for name, version in versions.items())),
        *((f"decoder {name}", version) for name, version in decoders.items()),
        ("codecs", ", ".join(kind for kind, present in codecs.items() if present)),
        *((f"no {name}", fix) for name, fix in missing.items()),
        ("cores", f"{cores} ({platform.machine()})"),
        ("memory", f"{byte_size(free)} free, of which a run takes up to {byte_size(budget)}"),
    ]
    show(table(lines, "<<"))
