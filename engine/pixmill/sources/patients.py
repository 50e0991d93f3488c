"""Keeps the images of one patient in one split, where folders such as `patient7` say whose they are."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pixmill.base.groups import name_groups
from pixmill.sources.fs.tree import Tree
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport

_FOLDER = r"(?i)(?<![^/])((?:[^/]*[-_ .])?patient[-_ .]?[0-9]+)/"


def group_by_patient(listing: Listing, trees: Sequence[Tree], report: ScanReport) -> Listing:
    """Return the listing with a group for each patient's folder, at any depth, unless those folders are the classes.

    The rows that a source puts in val or test are never divided, so they get no group: many sets number the patients
    of each split from 1.
    """
    names = {name for tree in trees for folder in tree.folders for name in folder}
    patients = {name for name in names if re.fullmatch(_FOLDER, f"{name}/")}
    if not patients or not patients.isdisjoint(listing.classes):
        return listing
    groups = name_groups(listing.names, _FOLDER) * (listing.splits <= 0)
    if not groups.any():
        return listing
    report.notes.append("kept the images in each patient's folder in one split")
    return replace(listing, groups=np.where(listing.groups == 0, groups, listing.groups))
