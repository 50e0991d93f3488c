from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from pixmill.store.preview import encode_png


@pytest.mark.parametrize("shape", [(1, 1, 3), (37, 5, 3)])
def test_a_preview_is_a_sound_png_of_the_very_pixels(shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    data = encode_png(Image.fromarray(pixels))
    Image.open(BytesIO(data)).verify()
    assert np.array_equal(Image.open(BytesIO(data)), pixels)
