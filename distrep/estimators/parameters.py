"""An estimator's parameters are settings under shorter names, so a recipe's checks serve both."""

from collections.abc import Mapping

import numpy as np
from sklearn.base import BaseEstimator

from distrep.errors import InputError
from distrep.pipeline.recipes import load_recipe
from distrep.settings import Recipe


def recipe_of(
    estimator: BaseEstimator, base: str, keys: Mapping[str, str], axes: int, **fixed: object
) -> Recipe:
    """The recipe `base` for positions with this many axes, with the estimator's parameters on top.

    `keys` gives each parameter's setting. A parameter that is None leaves the recipe's value.
    """
    given = {name: getattr(estimator, name) for name in keys} | fixed
    if isinstance(random := given.get("random_state"), np.random.RandomState):
        given["random_state"] = random.randint(2**31)
    settings = {keys[name]: value for name, value in given.items() if value is not None}
    try:
        return load_recipe(base, settings, "video" if axes == 3 else "picture")
    except InputError as error:
        key, _, rest = str(error).partition(" ")
        name = next((name for name in keys if keys[name] == key), key)
        raise InputError(f"{type(estimator).__name__}: {name} {rest}") from None
