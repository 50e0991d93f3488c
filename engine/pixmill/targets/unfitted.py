"""What targets share that do not depend on the pixels. One class is then both `Stated` and `Targets`."""

from collections.abc import Iterator

from pixmill.base.columns import TextColumn
from pixmill.settings.recipe import Recipe
from pixmill.targets.protocol import Fitted, Originals, Targets


class Unfitted(Targets):
    def settled(self, recipe: Recipe, images: object) -> Recipe:
        return recipe

    def fitted(self, originals: Originals) -> Fitted:
        return Fitted([self] * len(originals.recipe.sizes), [])

    def fault_rows(self, keys: TextColumn) -> Iterator[tuple[str, ...]]:
        return iter(())
