"""Finds images that belong together by their names: copies, maps of one picture, or the frames of one subject."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from pixmill.base.columns import TextColumn
from pixmill.base.display import examples, natural_key, quoted
from pixmill.base.lookup import is_repeated
from pixmill.settings.command import Flags
from pixmill.sources.paths import containing, stem
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.report import Ambiguity, Risk
from pixmill.sources.request import Request

_SAMPLE, _PROBES, _MOST_WORDS = 2000, 9, 4
_MOST_COPIES = 16
"""Up to this many images of one id are kept together unasked, since such groups hardly change a random split."""
_DATE = re.compile(
    r"(?<![0-9])(?:(?:[0-3][0-9]){0,2}(?:19|20)[0-9]{2}(?:-[0-3][0-9]){0,2}|(?:19|20)?[0-9]{2}[01][0-9][0-3][0-9])$"
)
"""The end of an id that may be a year or a date, such as `2007`, `2023-12-31`, `31122023` or `231231`."""
_MAP = re.compile(r"(?i)[0-9][-_.][a-z]*(?:mask|depth|disparity)[a-z]*\.\w+$")
_PHOTO_ENDINGS = {"jpg", "jpeg", "jfif", "heic", "heif", "avif", "webp"}


def _sample(keys: TextColumn) -> list[str]:
    return [*keys[:: len(keys) // _SAMPLE + 1]]


def _ending(key: str) -> str:
    return key.rpartition(".")[2].lower()


def check_twins(drafts: Sequence[Draft], keys: TextColumn, request: Request) -> None:
    """Record an ambiguity if masks or depth maps may lie among the images, by their suffix or their extension.

    Masks are not saved in the formats of photos, so twins in those are copies, and only get a group.
    """
    some, fix = _sample(keys), "to read only the photos, write a description"
    maps = sorted(filter(_MAP.search, some))
    homes = {*map(posixpath.dirname, {*some} - {*maps})}
    if 5 * sum(posixpath.dirname(key) in homes for key in maps) > len(some):
        message = f"{examples(maps, len(maps))} may be masks or depth maps of the images beside them; {fix}"
        request.report.ambiguities.append(Ambiguity(Risk.ROWS, message, {"to take all": {"layout": "classes"}}))
    if 4 * max(Counter(map(_ending, some)).values(), default=1) > 3 * len(some):
        return
    stems = TextColumn.of(map(stem, keys))
    if 2 * (is_twin := is_repeated(stems)).sum() <= len(keys):
        return
    if {*map(_ending, keys[is_twin])} <= _PHOTO_ENDINGS:
        request.report.notes.append("kept the images that differ only in their extension in one split")
        for draft in drafts:
            draft.keys["group"] = "{folder}/{stem}"
        return
    hashes = stems.hashes()
    names = " and ".join(map(quoted, sorted(keys[hashes == hashes[is_twin].min()])[:2]))
    message = f"{names} have one name, as most of the images do, so one may be the other's mask or depth map; {fix}"
    choices: dict[str, Flags] = {"to take all, with those of one name in one split": {"group_by": r"^(.*)\.\w+$"}}
    request.report.ambiguities.append(Ambiguity(Risk.ROWS, message, choices))


def check_series(drafts: Sequence[Draft], keys: TextColumn, has_classes: bool, request: Request) -> None:
    """Keep the images whose names begin with one id in one split, or record an ambiguity if those are many.

    Only below class folders is it certain that the ids are not the classes.
    """
    if not (found := _leading_ids(_sample(keys), has_classes)):
        return
    pattern, ids, ids_a_folder = found
    regex, series, misses = re.compile(pattern), list[list[str]](), 0
    for own in ids[:: len(ids) // _PROBES + 1]:
        by_folder = defaultdict[str, set[str]](set)
        for key in (keys[row] for row in containing(keys, own, _SAMPLE)):
            if (match := regex.search(key)) and match[1] == own:
                by_folder[posixpath.dirname(key)].add(stem(key)[match.end(1) :])
        if max(map(len, by_folder.values()), default=0) > 1:
            series.append([rest for rests in by_folder.values() for rest in rests])
        elif (misses := misses + 1) > _PROBES // 3:
            return
    if len(series) <= misses:
        return
    most = max(Counter(rest for each in series for rest in {*each}).values())
    shown = examples(ids, len(ids))
    if has_classes and median(map(len, series)) <= _MOST_COPIES and (ids_a_folder >= 4 or len(keys) > _SAMPLE):
        request.report.notes.append(f"kept the images whose names begin alike, with {shown}, in one split")
        for draft in drafts:
            draft.keys["group"] = {"from": "{filename}", "regex": pattern}
    elif median(len({*each}) for each in series) >= 3 and 2 * most >= len(
        series
    ):  # Each id counts its images from the same start.
        choices: dict[str, Flags] = {"to keep each in one split": {"group_by": pattern}}
        choices |= {} if has_classes else {"to make them the classes": {"label_pattern": pattern}}
        message = f"the images are numbered after {shown}, which may be patients, videos or objects"
        request.report.ambiguities.append(Ambiguity(Risk.SPLITS, message, choices, is_quiet=True, ids=len(ids)))


def _leading_ids(keys: Sequence[str], has_classes: bool) -> tuple[str, list[str], float] | None:
    """Return a pattern for the fewest words that give the names many ids, those ids, and their number in a folder."""
    homes = {*map(posixpath.dirname, keys)}
    if 2 * sum(bool(re.search("[0-9]{2}-[0-9]{2}-(?:19|20)[0-9]{2}", key)) for key in keys) > len(keys):
        return None  # The days of such dates would pass for ids.
    for count in range(_MOST_WORDS):
        pattern = r"(?:^|/)(" + r"[^/_-]*[-_]" * count + r"[^/_-]*?)(?:[-_][^/]*)?\.\w+$"
        matches = [*filter(None, map(re.compile(pattern).search, keys))]
        if 3 * sum(match.string[match.end(1)] != "." for match in matches) <= len(keys):
            return None  # These words are the whole names.
        pairs = {(posixpath.dirname(match.string), match[1]) for match in matches}
        ids = sorted({own for _, own in pairs} - {""}, key=natural_key)
        are_ids = 2 * sum(bool(re.search("[0-9]", own)) for own in ids) > len(ids) and not all(map(_DATE.search, ids))
        if len(ids) >= 6 and are_ids and (len(pairs) >= 2 * len(homes) or not has_classes):
            return pattern, ids, len(pairs) / len(homes)
    return None
