import json
import tarfile
from functools import cache
from pathlib import Path

import pytest

from released.cases import RELEASES, known_to

DATA = Path(__file__).parents[1] / "data" / "released"


def pytest_generate_tests(metafunc):
    """A test runs for each release, and with the mark `each_case` for each of those cases that the release has."""
    if mark := metafunc.definition.get_closest_marker("each_case"):
        pairs = [(release, name) for release in RELEASES for name in known_to(release, mark.args[0])]
        metafunc.parametrize(("release", "name"), pairs)
    elif "release" in metafunc.fixturenames:
        metafunc.parametrize("release", RELEASES)


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    """Gives the folder of a release's recording. Tests must not change it."""

    @cache
    def unpack(release):
        folder = tmp_path_factory.mktemp("released")
        with tarfile.open(DATA / release / "files.tar.xz") as archive:
            archive.extractall(folder, [member for member in archive if "pickles" not in member.name])
        return folder

    return unpack


@pytest.fixture
def root(unpacked, release):
    """The release's sources and datasets."""
    return unpacked(release)


@pytest.fixture
def expected(root):
    return json.loads((root / "expected.json").read_text())
