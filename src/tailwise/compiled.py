"""Getting fast code out of XLA on a CPU, without touching a global setting."""

import functools
import os
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

CPU_TUNING = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_enable_fast_min_max": True,
    # Our kernels last microseconds: handing them to a library or to other threads costs more.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_multi_thread_eigen": False,
}
UNROLL_UP_TO = 64


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with the tuning above, for outermost functions only."""
    return jax.jit(function, compiler_options=CPU_TUNING, **options)


def jit_once(function: Callable[..., Any]) -> Any:
    """`jax.jit` for a function that runs too seldom to repay the time spent optimising it."""
    return jax.jit(function, compiler_options=CPU_TUNING | {"xla_backend_optimization_level": 0})


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have XLA emit a function as a single kernel, the way it does its own smallest loops.

    On small arrays, passing hundreds of kernels between threads costs more than running them.
    The function may use arithmetic, indexing and loops, but no sort, scatter or product of
    matrices.
    """

    def marked(*arguments: Any) -> Any:
        (first, *others), tree = jax.tree.flatten(jax.jit(function)(*arguments))
        first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, [first, *others])

    return marked


def thread_count() -> int:
    """The threads that XLA uses on a CPU. The last bits of its results can depend on them."""
    for variable in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(variable, "").isdigit():
            return int(os.environ[variable])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# XLA reduces a leading axis one element at a time, but vectorises the same sum written out term
# by term. Derivatives keep the plain form, whose transpose is a cheap broadcast.


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def total(terms: Array, axis: int = 0) -> Array:
    """The sum along a short axis.

    >>> total(jnp.array([[1, 2], [3, 4]])).tolist()
    [4, 6]
    """
    if terms.shape[axis] > UNROLL_UP_TO:
        return terms.sum(axis)
    return functools.reduce(jax.lax.add, _slices(terms, axis)).squeeze(axis)


@total.defjvp
def _total_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return total(primals[0], axis), tangents[0].sum(axis)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def largest(terms: Array, axis: int = 0) -> Array:
    """The maximum along a short axis. Terms that tie each get the whole gradient."""
    if terms.shape[axis] > UNROLL_UP_TO:
        return terms.max(axis)
    return functools.reduce(jax.lax.max, _slices(terms, axis)).squeeze(axis)


@largest.defjvp
def _largest_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    top = largest(primals[0], axis)
    return top, ((primals[0] == jnp.expand_dims(top, axis)) * tangents[0]).sum(axis)


def _slices(terms: Array, axis: int) -> list[Array]:
    return [jax.lax.slice_in_dim(terms, i, i + 1, axis=axis) for i in range(terms.shape[axis])]


def ascending(terms: Array) -> Array:
    """Sort along a short first axis by a bitonic network, whose stages are vectorised.

    >>> ascending(jnp.array([3, 1, 2])).tolist()
    [1, 2, 3]
    """
    index = np.arange(len(terms))
    flips = [
        flip
        for merge in range((len(terms) - 1).bit_length())
        for flip in (2 ** (merge + 1) - 1, *(2**bit for bit in reversed(range(merge))))
    ]
    partners = index ^ np.array(flips, int)[:, None]

    def exchange(terms: Array, partner: Any) -> tuple[Array, None]:
        other = terms.at[partner].get(mode="promise_in_bounds")
        first = (index < partner).reshape(-1, *[1] * (terms.ndim - 1))
        return jnp.where(first, jnp.minimum(terms, other), jnp.maximum(terms, other)), None

    return jax.lax.scan(exchange, terms, np.where(partners < len(terms), partners, index))[0]
