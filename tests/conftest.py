import shutil

import pytest
from hypothesis import settings

import pixmill
from making import class_folders

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def dump(tmp_path_factory):
    """Sixty images in three classes. Tests must not change it."""
    return class_folders(tmp_path_factory.mktemp("shared") / "dump", {"cat": 30, "dog": 20, "eel": 10})


@pytest.fixture(scope="session")
def converted(dump):
    """`dump` with the default settings. Tests must not change it."""
    return pixmill.convert(dump, dump.parent / "converted").out


@pytest.fixture
def own_copy(converted, tmp_path):
    return shutil.copytree(converted, tmp_path / "copy")
