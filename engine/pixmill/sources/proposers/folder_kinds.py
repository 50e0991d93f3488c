"""Recognises by their names the folders that are not classes."""

import re
from collections.abc import Collection, Mapping

from pixmill.sources.split_words import split_and_rest, subject, words_of

_PLAIN = re.compile(r"(all|raw|jpe?g|png)?(images?|imgs?|jpe?gs?|pngs?|data|dataset|files)(png)?[0-9]*|leftimg8bit")
_MASKS = re.compile(
    r"masks?(png)?|segmentations?|segmentation(class|object)(aug)?|segmim|seg|trimaps?|annot|annotations?|labels?|gt|groundtruth"
    r"|gt(fine|coarse)|depths?"
)
_META_FOLDERS = re.compile(
    r"anno|annotations?|labels?|lists?|meta|metadata|splits?|imagesets|attributes|partitions|(.*_)?devkit|eval"
)
_UNLABELLED = re.compile(r"pred|predict|predictions?|unlabell?ed|unknown|inference")
_PART = re.compile(
    r"(.*[-_ .])?(part|fold|shard|batch|chunk|subset|split|volume|images?|imgs?|data|patient|study|series)"
    r"([-_ .]?[0-9]+([-_ ]?of[-_ ]?[0-9]+)?)|(.*[-_ .])?part[-_ .][a-z]|(19|20)[0-9]{2}([-_.]?[01][0-9]){0,1}"
    r"|(19|20)[0-9]{2}[-_.]?[01][0-9][-_.]?[0-3][0-9]"
)
_STORAGE = re.compile(
    r"(part|fold|shard|batch|chunk|subset|split|images?|imgs?|data)[-_ .]?([0-9].*|[a-z])|[0-9]{4}([-_.]?[0-9]{2}){1,2}"
)
PATIENT = r"(?i)(?:[^/]*[-_ .])?(?:patient|subject|participant|case|video|clip|sequence)[-_ .]?[0-9]+"
"""The folder of one person or one video."""
_TITLED = re.compile(r".+[-_ .](volume|study|series)[-_ .]?[0-9]+")


def is_storage(name: str) -> bool:
    """Return whether a part's name says only where or when its files were stored, as `part3` and `2019-05` do."""
    return is_plain(name) or bool(_STORAGE.fullmatch(name.lower()))


def is_titled(name: str) -> bool:
    """Return whether a name such as `bmw_series_3` has words of its own before the number, and so names a thing."""
    return bool(_TITLED.fullmatch(name.lower()))


def names_a_thing(name: str) -> bool:
    """Return whether a folder that is numbered like a part, as `engine_part_1` or `2019` is, may well be a class."""
    words = words_of(name)
    return not (
        is_storage(name)
        or re.fullmatch("(?i).*(patient|video|clip|sequence).?[0-9]+", name)
        or any(map(is_plain, words))
    )


def is_record(name: str) -> bool:
    """Return whether a name is a row of ids, as `0001_001_S6_00100` and `patient_004_node_4` are."""
    numbers = re.findall("[0-9]+", name)
    return len(numbers) > 3 or (len(numbers) > 1 and bool(re.match(PATIENT, name)))


def is_plain(name: str) -> bool:
    """Return whether a name such as `images`, `JPEGImages` or `data_256` says nothing about the content."""
    return bool(_PLAIN.fullmatch("".join(words_of(name))))


def holds_meta_files(name: str) -> bool:
    """Return whether lists and annotations are kept in a folder of this name."""
    return bool(_META_FOLDERS.fullmatch(name.lower()))


def is_unlabelled(name: str) -> bool:
    return any(map(_UNLABELLED.fullmatch, words_of(name)))


def are_before_and_after(names: Collection[str]) -> bool:
    """Return whether folders are named like the two times of a change detection set."""
    return {*names} == {"A", "B"}


def mask_folders(names: Collection[str]) -> set[str]:
    """Return the sibling folders that hold masks. Beside `hats` or `no_mask`, `masks` is a class."""

    def says_masks(name: str) -> bool:
        words = [word for word in split_and_rest(name)[1] if not word.isdigit()]
        return any(_MASKS.fullmatch("".join(words[start:])) for start in range(len(words))) and (
            words != ["seg"] or name.lower() == "seg"
        )

    masks = set(filter(says_masks, names))
    others = [name for name in names if name not in masks]
    pictures = [
        name for name in others if is_plain(name) or is_plain(subject(name) or "images") or split_and_rest(name)[0] >= 0
    ]
    pictures = others if are_before_and_after(others) else [name for name in pictures if not name.isdigit()]
    return masks if masks and pictures and 2 * len(pictures) >= len(others) else set()


def are_parts(samples: Mapping[str, str]) -> bool:
    """Return whether sibling folders only cut a set into pieces. `samples` has the name of one image in each."""
    if all(_PART.fullmatch(name.lower()) or is_plain(name) or re.fullmatch(PATIENT, name) for name in samples):
        return True
    return len(samples) > 1 and all(map(is_shard, samples, samples.values()))


def is_shard(name: str, file: str) -> bool:
    """Return whether a folder is named after the start of a file's hash or number, or the first of 1,000 numbers."""
    stem = file.partition(".")[0]
    if not re.fullmatch("[0-9a-f-]{5,64}", stem):
        return False
    if name.isascii() and name.isdigit() and stem.isdigit() and len(name) == len(stem):
        return name.endswith("000") and name[:-3] == stem[:-3]
    is_padded = len(name) > 2 and stem.isdigit() and len(stem) > len(name) + 3
    return stem.startswith(name) and (is_padded or (len(stem) > 15 and len(name) < 4))


def is_index(inner: Mapping[str, Collection[str]]) -> bool:
    """Return whether folders sort the folders inside them by their first letter, as `a/abbey` does."""
    return all(
        len(letter) == 1
        and letter.isalpha()
        and names
        and all(len(name) > 2 and name.lower().startswith(letter.lower()) for name in names)
        and any(name[1:].strip("0123456789_-") for name in names)
        for letter, names in inner.items()
    )
