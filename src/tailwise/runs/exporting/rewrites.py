"""The JAX primitives that ONNX has no operator for, each as a function of simpler ones.

A rewrite takes the primitive's operands and parameters. Some primitives are only in newer JAX.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend import core
from jaxtyping import Array

from tailwise.runs.exporting.operators import Untranslatable

FRACTION = 2**23
POWERS = np.append(2.0 ** np.arange(-127, 128), np.inf).astype(np.float32)
"""What each value of a float32's exponent stands for."""

_pick = core.Primitive("pick")
"""The entries of a vector, at places that are all within it."""
_pick.def_abstract_eval(lambda entries, places: places.update(dtype=entries.dtype, weak_type=False))


def _numbered(x: Array) -> Array:
    return jnp.arange(x.size, dtype=jnp.int32).reshape(x.shape)


def _log1p(x: Array, **_: Any) -> Array:
    """This and `_expm1` cancel the rounding of a number near 1, as Kahan does."""
    sum_ = 1 + x
    corrected = jnp.log(sum_) * jnp.where(x < 1, x / (sum_ - 1), 1)
    return jnp.where(sum_ == 1, x, corrected)


def _expm1(x: Array, **_: Any) -> Array:
    power = jnp.exp(x)
    corrected = (power - 1) * jnp.where(abs(x) < 1, x / jnp.log(power), 1)
    return jnp.where(power == 1, x, corrected)


def _integer_pow(x: Array, *, y: int) -> Array:
    power = math.prod([x] * (abs(y) - 1), start=x) if y else jnp.ones_like(x)
    return 1 / power if y < 0 else power


def _polynomial(x: Array, *coefficients: Array, **_: Any) -> Array:
    return functools.reduce(lambda y, term: y * x + term, coefficients[::-1], jnp.zeros_like(x))


def _atan2(y: Array, x: Array) -> Array:
    angle = jnp.where(y == 0, 0, jnp.arctan(y / x))
    return jnp.where(x < 0, angle + jnp.where(y < 0, -math.pi, math.pi), angle)


def _bitcast(x: Array, *, new_dtype: Any) -> Array:
    """By arithmetic. JAX's special functions split a number by masking its bits."""
    if x.dtype == np.float32 and new_dtype == np.int32:
        return _bits_of(x)
    if x.dtype == np.int32 and new_dtype == np.float32:
        return _number_of(x)
    raise Untranslatable(f"bitcast_convert_type, from {x.dtype} to {new_dtype}")


def _bits_of(x: Array) -> Array:
    size = abs(x)
    near = (jnp.log2(size.clip(POWERS[1])) + 127.5).astype(jnp.int32).clip(1, 255)
    exponent = jnp.maximum(near - (size < _pick.bind(POWERS, near)), 1)
    fraction = (size / _pick.bind(POWERS, exponent) * FRACTION).astype(jnp.int32)
    beyond = 255 * FRACTION + jnp.isnan(x) * (FRACTION // 2)
    bits = jnp.where(size < math.inf, (exponent - 1) * FRACTION + fraction, beyond)
    return jnp.where((x < 0) | (1 / x < 0), bits | -(2**31), bits)


def _number_of(bits: Array) -> Array:
    unsigned = bits & (2**31 - 1)
    exponent = jnp.maximum(lax.div(unsigned, FRACTION), 1)
    size = (unsigned - (exponent - 1) * FRACTION) / FRACTION * _pick.bind(POWERS, exponent)
    return jnp.where(unsigned > 255 * FRACTION, math.nan, jnp.where(bits < 0, -size, size))


def _split(x: Array, *, sizes: Any, axis: int) -> list[Array]:
    edges = itertools.pairwise(itertools.accumulate(map(int, sizes), initial=0))
    return [lax.slice_in_dim(x, start, end, axis=axis) for start, end in edges]


def _gather(x: Array, indices: Array, **params: Any) -> Array:
    """Each entry's place is where it would be with indices of 0, plus the indices' offset."""
    numbers, sizes = params["dimension_numbers"], params["slice_sizes"]
    axes = list(numbers.start_index_map)
    last = np.subtract(x.shape, sizes, dtype=np.int32)[axes]
    strides = np.array([math.prod(x.shape[axis + 1 :]) for axis in axes], np.int32)
    base = lax.gather(_numbered(x), jnp.zeros_like(indices), numbers, sizes, mode="clip")
    starts = jnp.clip(indices.astype(jnp.int32), 0, last)
    offsets = jnp.expand_dims((starts * strides).sum(-1), numbers.offset_dims)
    picked = _pick.bind(x.ravel(), base + offsets)
    if params["mode"] != lax.GatherScatterMode.FILL_OR_DROP:
        return picked
    within = jnp.expand_dims((starts == indices).all(-1), numbers.offset_dims)
    return jnp.where(within, picked, params["fill_value"])


def _dynamic_slice(x: Array, *starts: Array, slice_sizes: Any) -> Array:
    axes = tuple(range(x.ndim))
    numbers = lax.GatherDimensionNumbers(axes, (), axes)
    return lax.gather(x, jnp.stack(starts), numbers, slice_sizes, mode="clip")


def _overwritten(write: Callable[[Array, Array], Array], x: Array, new: Array) -> Array:
    """Writing the entries' numbers tells where each ends up, if that is known beforehand."""
    places = write(_numbered(x), x.size + _numbered(new))
    return _pick.bind(jnp.concatenate([x.ravel(), new.ravel()]), places)


def _scatter(x: Array, indices: Array, new: Array, **params: Any) -> Array:
    numbers, mode = params["dimension_numbers"], params["mode"]
    return _overwritten(lambda a, b: lax.scatter(a, indices, b, numbers, mode=mode), x, new)


def _update_slice(x: Array, new: Array, *starts: Array) -> Array:
    return _overwritten(lambda a, b: lax.dynamic_update_slice(a, b, starts), x, new)


def _pool(combine: Any, neutral: float, x: Array, **params: Any) -> Array:
    """One axis after another, since a window is a box."""
    between = [step - 1 for step in params["base_dilation"]]
    padding = [(*ends, gap) for ends, gap in zip(params["padding"], between, strict=True)]
    x = lax.pad(x, jnp.array(neutral).astype(x.dtype), padding)
    windows = params["window_dimensions"], params["window_strides"], params["window_dilation"]
    for axis, (size, stride, step) in enumerate(zip(*windows, strict=True)):
        starts = range(0, size * step, step)
        span = x.shape[axis] - starts[-1]
        x = functools.reduce(
            combine, [lax.slice_in_dim(x, i, i + span, stride, axis) for i in starts]
        )
    return x


def _unchanged(*operands: Array, **_: Any) -> Any:
    return operands


REWRITES: dict[str, Callable[..., Any]] = {
    "atan2": _atan2,
    "bitcast_convert_type": _bitcast,
    "clamp": lambda low, x, high: lax.min(lax.max(x, low), high),
    "copy": _unchanged,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _update_slice,
    "erfc": lambda x, **_: 1 - lax.erf(x),
    "exp2": lambda x, **_: jnp.exp(math.log(2) * x),
    "expm1": _expm1,
    "fma": lambda x, y, z: x * y + z,
    "fmuladd": lambda x, y, z: x * y + z,
    "gather": _gather,
    "integer_pow": _integer_pow,
    "is_finite": lambda x: abs(x) < math.inf,
    "le_to": lax.le,  # this and `lt_to` also rank NaN and -0, for a search in a sorted array
    "log1p": _log1p,
    "log2": lambda x, **_: jnp.log(x) / math.log(2),
    "lt_to": lax.lt,
    "name": _unchanged,
    "ne": lambda x, y: ~(x == y),
    "one_minus_square": lambda x: (1 + x) * (1 - x),
    "optimization_barrier": _unchanged,
    "polynomial": _polynomial,
    "reduce_window_max": functools.partial(_pool, lax.max, -math.inf),
    "reduce_window_min": functools.partial(_pool, lax.min, math.inf),
    "reduce_window_sum": functools.partial(_pool, lax.add, 0),
    "rsqrt": lambda x, **_: 1 / jnp.sqrt(x),
    "scatter": _scatter,
    "split": _split,
    "square": lambda x: x * x,
    "stack": lambda *xs, axis: lax.concatenate([jnp.expand_dims(x, axis) for x in xs], axis),
    "stop_gradient": _unchanged,
    "tile": lambda x, *, reps: _pick.bind(x.ravel(), jnp.tile(_numbered(x), reps)),
    "unstack": lambda x, *, axis: [
        lax.index_in_dim(x, i, axis, keepdims=False) for i in range(x.shape[axis])
    ],
}
