"""Masks that could be misread give the right ids, or stop the run and name the choice."""

import numpy as np
import pytest
from PIL import Image

import pixmill
from making import encoded, photo, write_files
from masking import SIZE, Told, assert_masks, blocks, convert, masks_by_stem, png, write_pairs
from pixmill.imaging.decode import turn_back


@pytest.mark.parametrize("stray", [1, 2, 77, 254])
def test_a_stray_pixel_leaves_white_the_foreground(stray, tmp_path):
    masks = [blocks(n, [0, 255]) for n in range(4)]
    masks[0][0, 0] = stray
    found, classes, _ = convert(write_pairs(tmp_path / "src", masks))
    assert classes == ["background", "foreground"]
    assert_masks(found, [mask > 127 for mask in masks])


def test_a_stray_pixel_leaves_levels_their_classes(tmp_path):
    masks = [blocks(n, [0, 128, 255]) for n in range(4)]
    masks[0][0, 0] = 1
    found, _, _ = convert(write_pairs(tmp_path / "src", masks))
    assert_masks(found, [np.where(mask == 1, 255, mask // 127) for mask in masks])


def test_a_stray_patch_stops_the_run(tmp_path):
    masks = [blocks(n, [0, 255]) for n in range(4)]
    masks[0][:4, :4] = 1
    with pytest.raises(pixmill.SourceError, match=r"--ignore-id 255.*--mask-values binary"):
        convert(source := write_pairs(tmp_path / "src", masks))
    assert_masks(convert(source, tmp_path / "ids", ignore_id=255)[0], masks)
    assert_masks(convert(source, mask_values="binary")[0], [mask > 127 for mask in masks])


@pytest.mark.parametrize("side", [1, 2])
def test_every_one_of_many_colours_is_a_class(side, tmp_path):
    ids = np.pad(np.arange(400).reshape(20, 20).repeat(side, 0).repeat(side, 1), ((0, 40), (0, 48)))[:40, :48]
    ids = ids.repeat(4, 0).repeat(4, 1)
    colours = np.dstack([ids // 20 * 12, ids % 20 * 12, ids * 0 + 91])
    write_files(tmp_path / "src", {"images/0.png": encoded(photo(0, (192, 160))), "masks/0.png": png(colours)})
    found, classes, _ = convert(tmp_path / "src", mask_values="colours")
    assert len(classes) == 400
    assert_masks(found, [ids])


def write_turned(root, orientations, is_upright):
    masks = [blocks(n, range(3)) for n in range(len(orientations))]
    for number, (mask, orientation) in enumerate(zip(masks, orientations, strict=True)):
        tags = Image.Exif()
        tags[0x0112] = orientation
        stored = encoded(turn_back(Image.fromarray(mask.astype(np.uint8)), orientation))
        image = encoded(turn_back(photo(number), orientation), exif=tags)
        write_files(root, {f"images/{number}.png": image, f"masks/{number}.png": png(mask) if is_upright else stored})
    return masks


@pytest.mark.parametrize("is_upright", [True, False])
def test_masks_that_fit_either_way_stop_the_run(is_upright, tmp_path):
    masks = write_turned(tmp_path / "src", [1, 3], is_upright)
    with pytest.raises(pixmill.RunError, match=r"1.png.*--upright-masks.*--no-upright-masks"):
        convert(tmp_path / "src")
    assert_masks(convert(tmp_path / "src", upright_masks=is_upright)[0], masks)


@pytest.mark.parametrize("is_upright", [True, False])
def test_masks_that_fit_either_way_follow_those_that_do_not(is_upright, tmp_path):
    masks = write_turned(tmp_path / "src", [3, 6], is_upright)
    assert_masks(convert(tmp_path / "src")[0], masks)
    masks = write_turned(tmp_path / "src", [3, 6, 2], is_upright)
    pixmill.append(tmp_path / "src", tmp_path / "out", workers=1)
    assert_masks(masks_by_stem(tmp_path / "out"), masks)


def test_an_append_is_told_how_its_masks_lie(tmp_path):
    write_turned(tmp_path / "src", [1], True)
    convert(tmp_path / "src")
    masks = write_turned(tmp_path / "src", [1, 3], True)
    with pytest.raises(pixmill.RunError, match="Run the command again with --upright-masks"):
        pixmill.append(tmp_path / "src", tmp_path / "out", workers=1)
    pixmill.append(tmp_path / "src", tmp_path / "out", workers=1, upright_masks=True)
    assert_masks(masks_by_stem(tmp_path / "out"), masks)


def test_a_mask_that_changes_after_the_scan_stops_a_run_that_can_continue(tmp_path):
    masks = [blocks(n, [0, 1]) for n in range(4)]
    source = write_pairs(tmp_path / "src", masks)
    masks[2] = blocks(9, [2, 3])

    class Painter(Told):
        def planned(self, plan):
            (source / "masks/2.png").write_bytes(png(masks[2]))

    with pytest.raises(pixmill.RunError, match=r"2.png.* changed after"):
        convert(source, observer=Painter())
    assert_masks(convert(source)[0], masks)


def test_the_masks_of_one_image_are_joined_unless_they_are_rivals(tmp_path):
    first = np.zeros(SIZE[::-1], int)
    first[:8, :8] = 255
    for name in "ab":
        write_files(tmp_path / "src", {f"{name}.png": encoded(photo(0)), f"{name}_mask.png": png(first)})
    write_files(tmp_path / "src", {"a_mask_1.png": png(first[::-1])})
    found, _, _ = convert(tmp_path / "src", task="masks")
    assert (found["a"] == (first + first[::-1] > 0)).all() and (found["b"] == (first > 0)).all()
    write_files(tmp_path / "src", {"b_mask_1.png": png(np.roll(first, 1))})
    with pytest.raises(pixmill.SourceError, match=r"b_mask_1.png.*keep one"):
        convert(tmp_path / "src", tmp_path / "other", task="masks")


def test_numbered_objects_are_not_taken_for_classes(tmp_path):
    masks = [blocks(n, range(2 + n % 3)) for n in range(6)]
    with pytest.raises(pixmill.SourceError, match=r"--mask-values binary.*--mask-values ids"):
        convert(source := write_pairs(tmp_path / "src", masks))
    assert_masks(convert(source, tmp_path / "ids", mask_values="ids")[0], masks)
    assert_masks(convert(source, mask_values="binary")[0], [mask > 0 for mask in masks])
