"""Which recipes each back end has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from dlr_compile._errors import CompileError
from dlr_compile._recipes.platforms import (
    AARCH64,
    AARCH64_DOTPROD,
    ARMV7,
    X86_64,
    X86_64_V3,
    X86_64_V4,
    X86_64_V4_VNNI,
    Platform,
)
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


PROVIDERS = (
    Provider(X86_64.name, {Precision.FP32: X86_64}),
    Provider(X86_64_V3.name, {Precision.FP32: X86_64_V3, Precision.INT8: X86_64_V3}),
    Provider(X86_64_V4.name, {Precision.FP32: X86_64_V4, Precision.INT8: X86_64_V4}),
    Provider(X86_64_V4_VNNI.name, {Precision.FP32: X86_64_V4_VNNI, Precision.INT8: X86_64_V4_VNNI}),
    Provider(
        AARCH64.name, {Precision.FP32: AARCH64, Precision.INT8: AARCH64, Precision.FP16: AARCH64}
    ),
    Provider(
        AARCH64_DOTPROD.name, {Precision.FP32: AARCH64_DOTPROD, Precision.INT8: AARCH64_DOTPROD}
    ),
    Provider(ARMV7.name, {Precision.FP32: ARMV7}),
)


def all_recipes(providers: Sequence[Provider] = PROVIDERS) -> list[Recipe]:
    created = (provider.create(each) for provider in providers for each in provider.precisions())
    return [recipe for recipe in created if recipe is not None]


def find_recipe(name: str) -> Recipe:
    recipes = {recipe.name: recipe for recipe in all_recipes()}
    if name not in recipes:
        raise CompileError(f"no recipe is named {name!r}; there are: {', '.join(recipes)}")
    return recipes[name]
