import pytest

from objects import coco_source, convert


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return coco_source(tmp_path_factory.mktemp("coco"))


@pytest.fixture(scope="module")
def ds(request, source, tmp_path_factory):
    """The COCO source as a pack, with the `TASK` of the test's module."""
    return convert(source, tmp_path_factory.mktemp("packed") / "out", request.module.TASK, pack=True)
