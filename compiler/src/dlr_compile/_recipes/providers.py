"""Which recipes each back end has."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from dlr_compile._errors import CompileError
from dlr_compile._recipes.platforms import BACK_ENDS, Platform
from dlr_compile._recipes.recipe import Precision, Recipe


@dataclass(frozen=True)
class Provider:
    """A back end. Listing, asking and creating all read `platforms`, so they cannot disagree."""

    name: str
    platforms: Mapping[Precision, Platform]

    def precisions(self) -> list[Precision]:
        return list(self.platforms)

    def supports(self, precision: Precision) -> bool:
        return precision in self.platforms

    def create(self, precision: Precision) -> Recipe | None:
        if not self.supports(precision):
            return None
        name = f"{self.name.replace('-', '_')}_{precision.value}"
        return Recipe(name, self.platforms[precision], precision)


def _provider(back_end: Platform) -> Provider:
    platforms = dict.fromkeys(map(Precision, back_end.precisions), back_end)
    if Precision.HALF in platforms:
        platforms[Precision.HALF] = back_end.with_half_arithmetic()
    return Provider(back_end.name, platforms)


PROVIDERS = tuple(map(_provider, BACK_ENDS))


def all_recipes(providers: Sequence[Provider] = PROVIDERS) -> list[Recipe]:
    created = (provider.create(each) for provider in providers for each in provider.precisions())
    return [recipe for recipe in created if recipe is not None]


def find_recipe(name: str) -> Recipe:
    recipes = {recipe.name: recipe for recipe in all_recipes()}
    if "," in name:
        raise CompileError(f"expected one recipe, found {name!r}; repeat --recipe for each")
    if name not in recipes:
        raise CompileError(f"no recipe is named {name!r}; there are: {', '.join(recipes)}")
    return recipes[name]


def best_first(recipes: Iterable[Recipe]) -> list[Recipe]:
    """The distinct recipes, in the order in which a runtime tries a fleet's variants.

    Within an architecture the faster back end comes first, and for one back end the more exact
    precision.
    """

    def rank(recipe: Recipe) -> tuple[str, int, int]:
        back_end = [it.name for it in BACK_ENDS].index(recipe.platform.name)
        return recipe.platform.architecture, -back_end, list(Precision).index(recipe.precision)

    return sorted(set(recipes), key=rank)
