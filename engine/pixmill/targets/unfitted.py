"""The base class of targets that resizing and cropping do not change, such as tags and regression values."""

from collections.abc import Iterator

from pixmill.base.columns import TextColumn
from pixmill.settings.recipe import Recipe
from pixmill.targets.protocol import Fitted, Originals, Targets


class Unfitted(Targets):
    """Targets that are stored as the source gives them, so one class serves as both `Stated` and `Targets`."""

    def settled(self, recipe: Recipe, images: object) -> Recipe:
        return recipe

    def fitted(self, originals: Originals) -> Fitted:
        return Fitted([self] * len(originals.recipe.sizes), [])

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return iter(())
