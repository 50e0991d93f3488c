"""Creating obstore clients with each cloud's usual credentials, in the process that uses them."""

import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

from pixmill.base.errors import StorageError, install_hint
from pixmill.cloud.profiles import profile_options
from pixmill.system.machine import keep_freed_memory

_OPTIONS = {"allow_http": True, "connect_timeout": "5s", "read_timeout": "60s", "timeout": "1h"}
"""Plain HTTP is used only for an endpoint that the user named."""

_runtime_owner: int | None = None
_inherited: list[object] = []
"""Objects that a forked child must neither use nor free, since either would disturb its parent's connections."""


def settings() -> tuple[tuple[str, str], ...]:
    """Return the environment variables that configure a client."""
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_")))


def make_client(scheme: str, bucket: str) -> Any:
    """Make a client that tries each request once."""
    stores = _stores(f"{scheme}://{bucket}")
    try:
        keys = profile_options() if scheme == "s3" else {}
        client = stores.from_url(
            f"{scheme}://{bucket}", client_options=_OPTIONS, retry_config={"max_retries": 0}, **keys
        )
    except Exception as error:  # Its text may quote a key.
        raise StorageError(
            f"{scheme}://{bucket}: no client could be made ({type(error).__name__}); {credentials_hint(scheme)}"
        ) from None
    _inherited.append(client)
    keep_freed_memory()  # Each answer gets a buffer of its own.
    return client


def credentials_hint(scheme: str) -> str:
    return {
        "s3": "check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; "
        "for a public bucket set AWS_SKIP_SIGNATURE=true",
        "gs": "check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`",
        "az": "check AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY, or set AZURE_USE_AZURE_CLI=true",
    }[scheme]


def _stores(where: str) -> Any:
    global _runtime_owner
    if _runtime_owner not in (None, os.getpid()):
        _reimport_after_fork()
    _runtime_owner = os.getpid()
    try:
        return importlib.import_module("obstore.store")
    except ImportError:
        _runtime_owner = None
        raise StorageError(f"{where}: is in a bucket; {install_hint('cloud')}") from None


def _reimport_after_fork() -> None:
    """Import a new copy of obstore after a fork.

    Its threads do not survive a fork, and it never starts them twice. A copy of the library starts its own.
    """
    home = sys.modules["obstore"].__path__[0]
    _inherited.extend(sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "obstore")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(home, Path(folder, "obstore"))
        sys.path.insert(0, folder)
        try:
            importlib.import_module("obstore.store")
        finally:
            sys.path.remove(folder)
    sys.modules["obstore"].__path__ = [home]
