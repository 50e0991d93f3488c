"""Recognises the words for splits in names such as `seg_train`, `Final_Test` or `minival2014`."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import PurePath

from pixmill.settings.recipe import SPLIT_NAMES

TRAIN, VAL, TEST = range(3)
WORDS = {
    **SPLIT_NAMES,
    **dict.fromkeys(["trainval", "minitrain", "valminusminival"], TRAIN),
    "minival": VAL,
    "validate": VAL,
    "dev": VAL,
    "eval": TEST,
    "evaluation": TEST,
}
"""Hugging Face also takes `dev` for validation, and `eval` for test."""

_SHORT = {"tr": TRAIN, "trn": TRAIN, "va": VAL, "vl": VAL, "vld": VAL, "te": TEST, "ts": TEST, "tst": TEST}
_FILLERS = "set|sets|data|dataset|images?|imgs?|list|files?|split|input"
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W0-9_A-Za-z]+")
_SPLIT_WORD = re.compile(rf"({'|'.join(WORDS)})(?:{_FILLERS}|labels?)?")
_FOLDER = re.compile(rf"({'|'.join(SPLIT_NAMES)})[-_ ]?(\d*|set|data|images|imgs?)")
_EDITION = re.compile(r"(?:(?:final|public|private|hidden|new|old|full|all|stg|stage|phase|round|[a-z])(?:_|$))*")
_ANY = re.compile("|".join(WORDS), re.IGNORECASE)
_PAIRS = {frozenset(["test", "dev"]): TEST, frozenset(["train", "val"]): TRAIN}


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def split_and_rest(name: str) -> tuple[int, list[str]]:
    """Return the one split that a name mentions, or -1, and the name's other words."""
    matches = [(word, _SPLIT_WORD.fullmatch(word)) for word in words_of(name)]
    found = frozenset(match[1] for _, match in matches if match)
    splits = {WORDS[word] for word in found}
    split = splits.pop() if len(splits) == 1 else _PAIRS.get(found, -1)
    return split, [word for word, match in matches if not match]


def splits_among(names: Collection[str]) -> dict[str, int]:
    """Return the split of each name that mentions one."""
    return {name: split for name in filter(_ANY.search, names) if (split := split_and_rest(name)[0]) >= 0}


def subject(name: str) -> str:
    """Return what a name says besides its split: `seg` for `seg_train`, and "" for `train_images2017`."""
    return "_".join(word for word in split_and_rest(name)[1] if not re.fullmatch(f"{_FILLERS}|[0-9]+", word))


def speaks_of_split(name: str) -> bool:
    """Return whether a name mentions a split, in a whole word or an abbreviation."""
    return split_and_rest(name)[0] >= 0 or not _SHORT.keys().isdisjoint(words_of(name))


def short_splits(names: Collection[str]) -> dict[str, int]:
    """Return the splits of names that differ only in an abbreviation, as `imagesTr` and `imagesTs` do.

    One must be train.
    """
    alike: defaultdict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    for name in names:
        words = words_of(name)
        if len(found := [_SHORT[word] for word in words if word in _SHORT]) == 1:
            alike[tuple(word for word in words if word not in _SHORT)][name] = found[0]
    return next((each for each in alike.values() if min(each.values()) == TRAIN < max(each.values())), {})


def sure_short_splits(names: Collection[str], may_be_classes: bool) -> dict[str, int]:
    """Return `short_splits` if it covers all names and is unambiguous: `tr` and `flag_te` may be languages."""
    short = short_splits(names) if len(names) < 4 else {}
    words = {word for name in short for word in words_of(name)}
    are_bare = all(word in _SHORT or re.fullmatch(_FILLERS, word) for word in words)
    is_sure = len(short) == len(names) and any(len(word) > 2 for word in words) and (are_bare or not may_be_classes)
    return short if is_sure else {}


def split_folders(names: Collection[str], are_deep: bool) -> dict[str, int]:
    """Return the sibling folders that are splits. `are_deep` says that some have subfolders.

    A longer name counts only beside a similar one for another split: `bullet_train` and `test_tube` are classes.
    """
    named = splits_among(names)
    if any("test" in name.lower() for name in named):
        named = {name: VAL if "eval" in name.lower() else split for name, split in named.items()}
    plain = {name: split for name, split in named.items() if name.lower() in SPLIT_NAMES}
    spread = Counter(about for about, _ in {(subject(name), split) for name, split in named.items()})
    are_editions = all(_EDITION.fullmatch(subject(name)) for name in named)  # As `test_stg1` is beside `train`.
    if len(named) < len(names) or not ((plain and are_editions) or are_deep):
        named = {name: split for name, split in named.items() if spread[subject(name)] > 1}
    return named | plain if len(set(named.values())) > 1 else plain


def split_in_name(name: str) -> int:
    """Return the split in a file's name such as `imagenet-val-0001.tar`, or -1. `train` outweighs a word like `dev`."""
    splits = {SPLIT_NAMES[word] for word in words_of(name) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else split_and_rest(name)[0]


def split_of_file(path: PurePath) -> int:
    """Return the split in a file's name, or else the one that its folder is named after."""
    folder = path.parent.name.removeprefix("partial-")
    return split if (split := split_in_name(path.name)) >= 0 or subject(folder) else split_and_rest(folder)[0]


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> int:
    """Return the split of the innermost name in a path that is like `val`, `train2017` or `test_images`, or -1."""
    return next((SPLIT_NAMES[m[1]] for name in folder.lower().split("/")[::-1] if (m := _FOLDER.fullmatch(name))), -1)
