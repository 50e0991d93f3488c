"""The `pixmill install-simd` command."""

from typing import Annotated

from typer import Option

from pixmill.cli.output import say, show


def install_simd(force: Annotated[bool, Option("--force", help="Build it again if it is there.")] = False) -> None:
    """Build Pillow-SIMD beside Pillow, for faster resizing.

    It takes about a minute, and needs a C compiler, pip and a processor with AVX2.
    """
    from pixmill.imaging import simd

    if force or simd.load() is None:
        if simd.obstacle() is None:
            say("building Pillow-SIMD, which takes about a minute")
        simd.install()
    show(f"Pillow-SIMD is in {simd.home()}")
