"""Recognises by their names the folders that are not classes."""

import re
from collections.abc import Collection, Mapping

from pixmill.sources.split_words import speaks_of_split, split_and_rest, words_of

PATIENT = r"(?:[^/]*[-_ .])?(?:patient|subject|participant|case|video|clip|sequence)[-_ .]?[0-9]+"
"""The folder of one person or one video, in any letter case."""

_PLAIN = re.compile(r"(all|raw|jpe?g|png)?(images?|imgs?|jpe?gs?|pngs?|data|dataset|files)(png)?[0-9]*|leftimg8bit")
_MASKS = re.compile(
    r"masks?(png)?|segmentations?|segmentation(class|object)(aug)?|seg|trimaps?|annot|annotations?|labels?|gt|groundtruth"
    r"|gt(fine|coarse)|depths?"
)
_ANNOTATIONS = re.compile(
    r"anno|annotations?|labels?|lists?|meta|metadata|splits?|imagesets|attributes|partitions|(.*_)?devkit|eval"
)
_UNLABELLED = re.compile(r"pred|predict|predictions?|unlabell?ed|unknown|inference")
_PIECE = (
    r"(part|fold|shard|batch|chunk|subset|split|images?|imgs?|data)[-_ .]?[0-9]+([-_ ]?of[-_ ]?[0-9]+)?|part[-_ .][a-z]"
)
_STORAGE = re.compile(rf"((.*[-_ .])?(images?|imgs?|data)[-_ .])?({_PIECE})|(19|20)[0-9]{{2}}([-_.]?[0-3][0-9]){{1,2}}")
_PART = re.compile(rf"(.*[-_ .])?({_PIECE}|(volume|study|series)[-_ .]?[0-9]+)|(19|20)[0-9]{{2}}")


def is_plain(name: str) -> bool:
    """Return whether a name such as `images`, `JPEGImages` or `data_256` says nothing about the content."""
    return bool(_PLAIN.fullmatch("".join(words_of(name))))


def is_storage(name: str) -> bool:
    """Return whether a name says only where or when files were stored, as `part3` and `2019-05` do."""
    return is_plain(name) or bool(_STORAGE.fullmatch(name.lower()))


def is_patient(name: str) -> bool:
    return bool(re.fullmatch(PATIENT, name.lower()))


def is_part(name: str) -> bool:
    """Return whether a folder of folders is only a piece of a set. `engine_part_1` full of images is a class."""
    return is_storage(name) or is_patient(name) or bool(_PART.fullmatch(name.lower()))


def holds_annotations(name: str) -> bool:
    """Return whether lists and annotations are kept in a folder of this name."""
    return bool(_ANNOTATIONS.fullmatch(name.lower()))


def is_unlabelled(name: str) -> bool:
    return any(map(_UNLABELLED.fullmatch, words_of(name)))


def mask_folders(names: Collection[str]) -> set[str]:
    """Return the sibling folders that hold masks. Beside `hats` or `no_mask`, `masks` is a class."""

    def says_masks(name: str) -> bool:
        words = [word for word in split_and_rest(name)[1] if not word.isdigit()]
        is_seg_split = words == ["seg"] and name.lower() != "seg"
        return any(_MASKS.fullmatch("".join(words[start:])) for start in range(len(words))) and not is_seg_split

    masks = set(filter(says_masks, names))
    others = {*names} - masks
    pictures = [name for name in others if is_plain(name) or speaks_of_split(name) or others == {"A", "B"}]
    return masks if pictures and 2 * len(pictures) >= len(others) else set()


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
        and all(len(name) > 2 and name.lower().startswith(letter.lower()) for name in names)
        and any(name[1:].strip("0123456789_-") for name in names)
        for letter, names in inner.items()
    )
