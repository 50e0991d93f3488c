"""The request and the result that the Parquet, Arrow and WebDataset readers share."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pixmill.base.columns import TextColumn
from pixmill.sources.listing import Listing
from pixmill.sources.tables.grid import Grid
from pixmill.sources.tables.records import cell_text


@dataclass(frozen=True)
class Wanted:
    """The columns to read from a shard."""

    image: str = ""
    """The column of the images, or the ending of their members. It may be left out where there is only one."""
    columns: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of target that some of the columns hold."""
    kept: Collection[str] = ()
    by_name: bool = True
    """Whether class ids are to be replaced by the names that the file has for them."""
    is_sample: bool = False
    """Whether the cells are only looked at, to choose among the columns."""

    def cells(self, column: str, values: Iterable[object]) -> TextColumn:
        """Return a column's typed values as cells. A list of one stays a list, unless it is a class."""
        is_kept = column in self.kept
        keeps_lists = self.is_sample or is_kept or self.kinds.get(column, "class") != "class"
        texts = (repr(each) if is_kept and isinstance(each, float) else cell_text(each, keeps_lists) for each in values)
        return TextColumn.of_bytes(text.encode("utf-8", "replace") for text in texts)


@dataclass(frozen=True)
class Shard:
    """The images of one container file, and their columns."""

    name: str
    """The prefix for keys that another shard has too."""
    listing: Listing
    grid: Grid
    """The wanted columns that it has, with a row for each image."""
    used: TextColumn
    texts: frozenset[str] = frozenset()
    """The columns that it declares to be text."""
