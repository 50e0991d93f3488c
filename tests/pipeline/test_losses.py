"""A run that loses most of its images, or a whole class, fails and keeps its work."""

import pytest

import pixmill
from making import class_folders, encoded, photo, run, write_files


def cut_short(root, folder, count):
    return write_files(root, {f"{folder}/cut{number}.png": encoded(photo(0))[:60] for number in range(count)})


@pytest.mark.parametrize(
    ("good", "folder", "bad", "told"),
    [
        ({"cat": 10}, "dog", 90, '90 of 100 images were rejected, and no image is left of the class "dog"'),
        ({"cat": 2, "dog": 2}, "dog", 6, r"6 of 10 images were rejected\. 6 of them: truncated"),
        ({"cat": 60}, "dog", 5, 'the class "dog"'),
        ({"train/cat": 20, "train/dog": 20}, "test/cat", 5, 'the split "test"'),
    ],
)
def test_a_conversion_fails_and_the_named_limit_finishes_it_without_decoding(tmp_path, good, folder, bad, told):
    source, out = cut_short(class_folders(tmp_path / "src", good), folder, bad), tmp_path / "out"
    for _ in range(2):
        with pytest.raises(pixmill.RunError, match=f"{told}.*max_rejects={bad}"):
            pixmill.convert(source, out, workers=1)
    summary = pixmill.convert(source, out, max_rejects=bad, workers=1)
    assert (summary.kept, summary.rejected, summary.decoded) == (sum(good.values()), bad, 0)
    assert not pixmill.convert(source, out, workers=1).written


def test_the_command_names_the_flag_that_accepts_the_result(tmp_path):
    source = cut_short(class_folders(tmp_path / "src", {"cat": 3}), "dog", 9)
    failed = run("convert", source, tmp_path / "out")
    assert failed.returncode and "--max-rejects 9" in " ".join(failed.stderr.split())
    assert run("convert", source, tmp_path / "out", "--max-rejects", 9).returncode == 0


def test_a_few_bad_files_in_a_tiny_class_are_no_failure(tmp_path):
    source = cut_short(class_folders(tmp_path / "src", {"cat": 10}), "dog", 2)
    assert pixmill.convert(source, tmp_path / "out", workers=1).rejected == 2


@pytest.mark.parametrize(
    ("size", "flags"),
    [
        ((8, 8), {"min_size": 20}),
        ((99, 9), {"max_aspect": 3}),
        ((99, 99), {"max_pixels": 3000}),
        ((9, 9), {"dedupe": True}),
    ],
)
def test_rejects_that_were_asked_for_are_no_failure(tmp_path, size, flags):
    source = class_folders(tmp_path / "src", {"cat": 3})
    write_files(source, {f"dog/{number}.png": encoded(photo(7, size)) for number in range(12)})
    assert pixmill.convert(source, tmp_path / "out", workers=1, **flags).rejected >= 11


def test_an_append_fails_alike_and_leaves_the_dataset_as_it_was(own_copy, tmp_path):
    before = (own_copy / "manifest.json").read_bytes()
    week = cut_short(write_files(tmp_path / "week", {"cat/new.png": encoded(photo(99))}), "dog", 9)
    with pytest.raises(pixmill.RunError, match=r"9 of 10 images.*--max-rejects 9"):
        pixmill.append(week, own_copy, workers=1)
    assert (own_copy / "manifest.json").read_bytes() == before
    assert run("append", week, own_copy).returncode
    summary = pixmill.append(week, own_copy, max_rejects=9, workers=1)
    assert (summary.appended.added, summary.decoded) == (1, 0)


def test_rejects_that_were_accepted_do_not_fail_a_later_append(tmp_path):
    source = cut_short(class_folders(tmp_path / "src", {"cat": 3, "dog": 1}), "dog", 9)
    out = pixmill.convert(source, tmp_path / "out", max_rejects=9, workers=1).out
    (out / ".stamps.npy").unlink()  # So they are all tried again.
    write_files(source, {"cat/new.png": encoded(photo(99))})
    assert pixmill.append(source, out, workers=1).appended.added == 1


def test_accepting_rejects_that_a_rerun_would_retry_decodes_nothing(tmp_path):
    source, out = class_folders(tmp_path / "src", {"cat": 2, "dog": 2}), tmp_path / "out"
    try:
        for number in range(6):
            (source / f"dog/link{number}.png").symlink_to(tmp_path / "nowhere")
    except OSError:
        pytest.skip("this account cannot make links")
    with pytest.raises(pixmill.RunError, match="6 of 10 images"):
        pixmill.convert(source, out, workers=1)
    assert pixmill.convert(source, out, max_rejects=6, workers=1).decoded == 0
