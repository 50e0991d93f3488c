"""Real processes in milliseconds: forks of a small server that has imported the engine and run nothing.

A fresh interpreter takes a second to import it, and a fork of pytest itself copies the page tables of PyTorch.
"""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from unittest.mock import patch

from pixmill.cli.main import main
from pixmill.system import processes


@cache
def _context():
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["preloaded"])
    paths = filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(paths)):
        forkserver.ensure_running()
    return multiprocessing.get_context("forkserver")


def _start(function, *arguments, daemon):
    process = _context().Process(target=_enter, args=(dict(os.environ), function, arguments), daemon=daemon)
    process.start()
    return process


def _enter(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def start_worker(function, *arguments):
    return _start(_work, function, arguments, daemon=True)


def _work(function, arguments):
    processes._run_child(os.getppid(), function, arguments)


def run_command(words, timeout):
    """What `subprocess.run` gives for `pixmill WORDS`."""
    with tempfile.TemporaryDirectory() as folder:
        streams = Path(folder, "stdout"), Path(folder, "stderr")
        process = _start(_command, words, streams, daemon=False)
        process.join(timeout)
        if process.is_alive():
            process.kill()
            raise subprocess.TimeoutExpired(words, timeout)
        return subprocess.CompletedProcess(words, process.exitcode, *map(Path.read_text, streams))


def _command(words, streams):
    for number, path in enumerate(streams, 1):
        with path.open("w") as file:
            os.dup2(file.fileno(), number)
    sys.argv[1:] = words
    main()
