import pytest

from dlr_compile._errors import CompileError
from dlr_compile._recipes.providers import PROVIDERS, Provider, all_recipes, find_recipe
from dlr_compile._recipes.recipe import Precision


def test_the_recipes_are_named_after_back_end_and_precision() -> None:
    assert [recipe.name for recipe in all_recipes()] == [
        "x86_64_fp32",
        "x86_64_v3_fp32",
        "x86_64_v3_int8",
        "aarch64_fp32",
        "aarch64_int8",
        "aarch64_fp16",
        "armv7_fp32",
    ]


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("provider", PROVIDERS, ids=lambda provider: provider.name)
def test_listing_asking_and_creating_agree(provider: Provider, precision: Precision) -> None:
    recipe = provider.create(precision)
    assert provider.supports(precision) == (precision in provider.precisions())
    assert provider.supports(precision) == (recipe is not None)
    if recipe is not None:
        assert (recipe.precision, recipe.platform.name) == (precision, provider.name)
        assert find_recipe(recipe.name) == recipe


def test_a_provider_may_have_no_recipes() -> None:
    provider = Provider("riscv64", {})
    assert provider.precisions() == []
    assert [provider.create(precision) for precision in Precision] == [None] * len(Precision)
    assert all_recipes([provider, *PROVIDERS]) == all_recipes()


def test_an_unsupported_recipe_lists_what_there_is() -> None:
    with pytest.raises(CompileError, match=r"'armv7_int8'; there are: x86_64_fp32, .*armv7_fp32"):
        find_recipe("armv7_int8")
