"""Getting fast code out of XLA on a CPU, without touching a global setting."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend import core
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
for_xla = jax.make_user_context(True)
"""Trace within `for_xla(False)` for a runtime that has quick sums and sorts, and fuses nothing."""
PLAIN_OPERATIONS = frozenset(
    """abs add and atan2 ceil clamp cos cumsum div eq erf_inv exp floor ge gt integer_pow is_finite
    le log log1p lt max min mul ne neg not or pow rem round rsqrt select_n shift_right_logical sign
    sin sqrt square sub tan tanh xor
    argmax argmin reduce_and reduce_max reduce_min reduce_or reduce_sum
    bitcast_convert_type broadcast_in_dim concatenate convert_element_type dynamic_slice gather iota
    pad reshape slice split squeeze stack transpose unstack
    custom_jvp_call jit optimization_barrier scan stop_gradient while
    random_bits random_fold_in random_seed random_split random_unwrap random_wrap
    """.split()  # noqa: SIM905
)


def jit(function: Callable[..., Any], **options: Any) -> Any:
    """`jax.jit` with the tuning above, for outermost functions only."""
    return jax.jit(function, compiler_options=CPU_TUNING, **options)


def jit_once(function: Callable[..., Any]) -> Any:
    """`jax.jit` for a function that runs too seldom to repay the time spent optimising it."""
    return jax.jit(function, compiler_options=CPU_TUNING | {"xla_backend_optimization_level": 0})


def one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Have XLA emit a function as a single kernel, the way it does its own smallest loops.

    On small arrays, passing hundreds of kernels between threads costs more than running them. A
    function that goes beyond `PLAIN_OPERATIONS`, as to a sort or a matrix product, stays as it is.
    """

    def marked(*arguments: Any) -> Any:
        inner = jax.jit(function)
        (first, *others), tree = jax.tree.flatten(inner(*arguments))
        if operations(inner.trace(*arguments).jaxpr.jaxpr) <= PLAIN_OPERATIONS:
            first = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(tree, [first, *others])

    return marked


def operations(jaxpr: core.Jaxpr) -> set[str]:
    """The names of the primitives in a traced function, and in those that it calls."""
    own = {equation.primitive.name for equation in jaxpr.eqns}
    return own.union(*map(operations, core.subjaxprs(jaxpr)))


class Packing:
    """A tree of arrays as one vector of words, since each array that enters or leaves compiled
    code costs microseconds. Arrays of more than `largest` entries follow it, uncopied."""

    def __init__(self, like: Any, largest: float = 2**14) -> None:
        shapes = jax.tree.leaves(like)
        self._tree: Any = jax.tree.structure(like)
        self._is_small = [shape.size <= largest for shape in shapes]
        self._is_large = [not small for small in self._is_small]
        self._small = list(itertools.compress(shapes, self._is_small))
        self._record = np.dtype([("", _word_for(x.dtype), x.shape) for x in self._small])

    def pack(self, tree: Any) -> list[Any]:
        small, large = self._split(tree)
        words = [x.astype(_word_for(x.dtype)).view(np.int32).ravel() for x in small]
        return [jnp.concatenate(words), *large]

    def pack_on_host(self, tree: Any) -> list[Any]:
        small, large = self._split(tree)
        return [np.array([small], self._record).view(np.int32), *large]

    def unpack(self, packed: list[Any]) -> Any:
        """Takes NumPy or JAX arrays."""
        small, start = [], 0
        for x in self._small:
            words, start = packed[0][start : start + x.size], start + x.size
            small.append(words.view(_word_for(x.dtype)).astype(x.dtype).reshape(x.shape))
        sources = iter(packed[1:]), iter(small)
        return self._tree.unflatten([next(sources[is_small]) for is_small in self._is_small])

    def unpack_on_host(self, packed: list[Any]) -> Any:
        """The large arrays stay where they are."""
        return self.unpack([np.asarray(packed[0]), *packed[1:]])

    def _split(self, tree: Any) -> tuple[tuple[Any, ...], Iterator[Any]]:
        leaves = self._tree.flatten_up_to(tree)
        small = tuple(itertools.compress(leaves, self._is_small))
        return small, itertools.compress(leaves, self._is_large)


def _word_for(dtype: Any) -> type:
    """The four-byte type that holds this one."""
    return {"f": np.float32, "u": np.uint32}.get(dtype.kind, np.int32)


def thread_count() -> int:
    """The threads that XLA uses on a CPU. The last bits of its results can depend on them."""
    for variable in ("PJRT_NPROC", "NPROC"):
        if os.environ.get(variable, "").isdigit():
            return int(os.environ[variable])
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


# XLA reduces a leading axis one element at a time, but vectorises the same sum written out term
# by term. Derivatives keep the plain form, whose transpose is a cheap broadcast.


def unrolls(terms: int, most: int = UNROLL_UP_TO) -> bool:
    return terms <= most and for_xla.value


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def total(terms: Array, axis: int = 0) -> Array:
    """The sum along a short axis.

    >>> total(jnp.array([[1, 2], [3, 4]])).tolist()
    [4, 6]
    """
    if not unrolls(terms.shape[axis]):
        return terms.sum(axis)
    return functools.reduce(jax.lax.add, _slices(terms, axis)).squeeze(axis)


@total.defjvp
def _total_jvp(axis: int, primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    return total(primals[0], axis), tangents[0].sum(axis)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def largest(terms: Array, axis: int = 0) -> Array:
    """The maximum along a short axis. Terms that tie each get the whole gradient."""
    if not unrolls(terms.shape[axis]):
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
    if not for_xla.value:
        return jnp.sort(terms, axis=0)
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
