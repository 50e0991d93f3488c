"""What pyproject.toml cannot say about its C modules: the stable ABI, and GCC or Clang on Windows."""

import os
import subprocess
import sys
import sysconfig
import warnings

from setuptools import setup
from setuptools.command.build_ext import build_ext

warnings.filterwarnings("ignore", r".*ext-modules.*experimental")  # pip would show it three times.

# The kernels take arrays through the buffer protocol, which joined the stable ABI in 3.11.
HAS_STABLE_ABI = sys.version_info >= (3, 11) and not sysconfig.get_config_var("Py_GIL_DISABLED")


def compiler_target() -> str:
    try:
        return subprocess.check_output([*os.environ.get("CC", "gcc").split(), "-dumpmachine"], text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return ""


# MSVC lacks the vector extensions that the kernels are written in. GCC spills AVX registers with aligned moves, and
# Windows does not align the stack for them.
MINGW_FLAGS = {
    "x86_64-w64-mingw32": ["-DMS_WIN64=", "-Wa,-muse-unaligned-vector-move"],
    "x86_64-w64-windows-gnu": ["-DMS_WIN64="],
}.get(compiler_target())


class BuildKernels(build_ext):
    def finalize_options(self) -> None:
        modules = self.distribution.ext_modules
        if MINGW_FLAGS:
            self.compiler = "mingw32"
            modules[:] = [module for module in modules if not module.name.startswith("pixmill.system.")]
            for module in modules:
                module.extra_compile_args = [*module.extra_compile_args, *MINGW_FLAGS]
                module.extra_link_args = ["-static"]
        elif sys.platform == "win32":
            self.warn("mingw-w64's gcc is not on PATH, so the C kernels are left out, and pixmill is slower")
            modules.clear()
        for module in modules:
            module.optional = not os.environ.get("CIBUILDWHEEL")  # A release must have them all.
            if HAS_STABLE_ABI:
                module.define_macros = [("Py_LIMITED_API", "0x030B0000")]
                module.extra_compile_args = [*module.extra_compile_args, "-Werror=implicit-function-declaration"]
                # Python prefers the versioned name, so in a checkout a stale module would hide one of the other name.
                module.py_limited_api = not self.editable_mode
        super().finalize_options()
        self.parallel = self.parallel or True  # A module for each core.

    def get_ext_filename(self, name):
        if MINGW_FLAGS and HAS_STABLE_ABI:  # Also where the wheel is built on another system.
            return os.path.join(*name.split(".")) + ".pyd"
        return super().get_ext_filename(name)

    def get_libraries(self, module):
        if MINGW_FLAGS and HAS_STABLE_ABI:
            return [*module.libraries, "python3"]
        return super().get_libraries(module)


setup(
    cmdclass={"build_ext": BuildKernels},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if HAS_STABLE_ABI else {},
)
