"""The few places where NumPy and JAX differ, so that each measure is written once."""

import importlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Array = Any
"""A NumPy or JAX array."""
Carry = TypeVar("Carry")


def is_jax(array: Any) -> bool:
    return type(array).__module__.startswith("jax")


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, and otherwise `numpy`."""
    return importlib.import_module("jax.numpy") if any(map(is_jax, arrays)) else np


def special(array: Array) -> Any:
    """The special functions that go with an array."""
    return importlib.import_module("jax.scipy.special" if is_jax(array) else "scipy.special")


def is_traced(array: Array) -> bool:
    """Whether this is a placeholder inside a JAX transformation, with no values to look at."""
    return is_jax(array) and isinstance(array, importlib.import_module("jax").core.Tracer)


def constant(array: Array) -> Array:
    """The same values, with no gradient through them."""
    return importlib.import_module("jax").lax.stop_gradient(array) if is_jax(array) else array


def total(terms: Array) -> Array:
    """The sum along the first axis."""
    if is_traced(terms):
        return importlib.import_module("tailwise.compiled").total(terms)
    return terms.sum(axis=0)


def unrolls(terms: Array, most: int) -> bool:
    """Whether a loop along the first axis is best written out term by term."""
    return is_traced(terms) and importlib.import_module("tailwise.compiled").unrolls(
        len(terms), most
    )


def repeat(times: int, step: Callable[[Carry], Carry], start: Carry, like: Array) -> Carry:
    """Apply `step` again and again; under JAX as one loop, which compiles once."""
    if is_jax(like):
        loop = importlib.import_module("jax").lax.fori_loop
        return loop(0, times, lambda _, carry: step(carry), start)
    for _ in range(times):
        start = step(start)
    return start
