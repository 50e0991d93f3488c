"""The batches that `convert` writes, under the load call of each kind of reader."""

import pickle

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded
from pixmill.base.columns import TextColumn, encode
from pixmill.store.cifar import opcodes
from sources.packing import saved, tar_bytes
from store.cifar import made

pytestmark = pytest.mark.filterwarnings("error")
CLASSES = {"ascii": ["cat", "dog"], "unicode": ["caf\xe9", "猫"], "not-utf-8": ["caf\udce9", "dog"]}


@pytest.fixture(scope="module", params=CLASSES)
def out(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("convert")
    names, pictures = CLASSES[request.param], (Image.fromarray(image.transpose(1, 2, 0)) for image in made.noise(20))
    files = {f"{names[number % 2]}/{number}.png": encoded(picture) for number, picture in enumerate(pictures)}
    pixmill.convert(saved(root / "photos.tar", tar_bytes(files)), root / "out", workers=1)  # A tar takes any name.
    assert pixmill.open(root / "out").classes == CLASSES[request.param]
    return root / "out"


class Restricted(pickle.Unpickler):
    """Allows only the three globals that Keras does."""

    def find_class(self, module, name):
        allowed = {
            ("numpy", "ndarray"): np.ndarray,
            ("numpy", "dtype"): np.dtype,
            ("numpy.core.multiarray", "_reconstruct"): np.zeros(0).__reduce__()[0],
        }
        return allowed[module, name]


def keras_load(file):
    return {key.decode("utf8"): value for key, value in Restricted(file, encoding="bytes").load().items()}


@pytest.mark.parametrize(
    ("load", "key", "text"),
    [
        (lambda file: pickle.load(file, encoding="bytes"), str.encode, encode),
        (lambda file: pickle.load(file, encoding="latin1"), str, str),
        (keras_load, str, encode),
        (pickle.load, str, str),
    ],
    ids=["bytes", "latin1", "keras", "plain"],
)
def test_every_reader_gets_the_types_it_expects(out, load, key, text):
    def read(name):
        with (out / "cifar" / name).open("rb") as file:
            return load(file)

    for split, names in (("train", [f"data_batch_{number}" for number in range(1, 6)]), ("test", ["test_batch"])):
        ds, batches = pixmill.open(out, split), [read(name) for name in names]
        data = np.concatenate([batch[key("data")] for batch in batches])
        assert data.dtype == np.uint8 and np.array_equal(data, made.flat(ds.images))
        assert [label for batch in batches for label in batch[key("labels")]] == ds.labels.tolist()
        assert [name for batch in batches for name in batch[key("filenames")]] == list(map(text, ds.keys))
    assert read("batches.meta")[key("label_names")] == list(map(text, ds.classes))


def test_pixmill_reads_its_own(out):
    ours, batches = pixmill.open(out), pixmill.open(out / "cifar")
    assert np.array_equal(ours.images, batches.images) and np.array_equal(ours.labels, batches.labels)
    assert (ours.keys, ours.classes, ours.mean, ours.std) == (batches.keys, batches.classes, batches.mean, batches.std)
    assert np.array_equal(ours.details["pixels"], batches.details["pixels"])


@pytest.mark.filterwarnings("default")
def test_torchvision_reads_them_given_a_file_list(out):
    datasets = pytest.importorskip("torchvision.datasets")

    class Own(datasets.CIFAR10):
        base_folder = "cifar"
        train_list = tuple((f"data_batch_{number}", None) for number in range(1, 6))
        test_list = (("test_batch", None),)
        meta = {"filename": "batches.meta", "key": "label_names", "md5": None}  # noqa: RUF012

    theirs, ours = Own(str(out)), pixmill.open(out)
    assert np.array_equal(theirs.data, ours.images.transpose(0, 2, 3, 1))
    assert (theirs.targets, theirs.classes) == (ours.labels.tolist(), ours.classes)


@pytest.mark.parametrize("lengths", [(0,), (3, 0, 255, 1), (3, 256, 0)])
def test_names_of_any_length_load_as_they_were_written(lengths):
    names = [chr(97 + number) * length for number, length in enumerate(lengths)]
    pieces = opcodes.texts_item(b"filenames", TextColumn.of(names))
    assert pickle.loads(b"".join([opcodes.OPEN, *pieces, opcodes.CLOSE])) == {"filenames": names}
