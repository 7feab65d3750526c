"""`python3 -m models recipes`: lists the recipes, each with its TVM target."""

import argparse

from dlr_compile._recipes.providers import all_recipes

if __name__ == "__main__":
    argparse.ArgumentParser(prog="python3 -m models recipes").parse_args()
    for recipe in all_recipes():
        print(f"{recipe.name:<18}{recipe.platform.target}")
