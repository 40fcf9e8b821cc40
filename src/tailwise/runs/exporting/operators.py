"""The JAX primitives that ONNX has operators for.

A rule takes the graph, the shape and type of the (first) result, the operands, of which at least
one is a tensor, and the primitive's parameters.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailwise.runs.exporting.graph import Graph, Tensor, Value, integers, is_tensor, onnx_axes

Rule = Callable[..., Any]
ELEMENTWISE = {
    **{
        name: name.capitalize()
        for name in """abs acos acosh add asin asinh atan atanh ceil cos cosh div erf exp floor log
        mul neg pow sign sin sinh sqrt sub tan tanh""".split()  # noqa: SIM905
    },
    "add_any": "Add",
    "logistic": "Sigmoid",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "eq": "Equal",
}
LOGICAL = ("and", "or", "xor", "not")
REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}


class Untranslatable(Exception):
    """Its argument describes the operation."""


def _elementwise(operator: str, graph: Graph, out: Any, *operands: Value, **_: Any) -> Tensor:
    if operator in ("Max", "Min") and out.dtype == bool:
        operator = "Or" if operator == "Max" else "And"
    return graph.elementwise(operator, *operands, dtype=out.dtype)


def _logical(name: str, graph: Graph, out: Any, *operands: Value) -> Tensor:
    return graph.elementwise("Bitwise" * (out.dtype != bool) + name.capitalize(), *operands)


def _max(graph: Graph, out: Any, x: Value, y: Value) -> Tensor:
    if isinstance(y, np.ndarray) and y.dtype == np.float32 and y.ndim == 0 and y == 0:
        return graph.elementwise("Relu", x)
    return _elementwise("Max", graph, out, x, y)


def _round(graph: Graph, out: Any, x: Tensor, *, rounding_method: Any) -> Tensor:
    if rounding_method.name != "TO_NEAREST_EVEN":
        raise Untranslatable("round, away from zero")
    return graph.elementwise("Round", x)


def _select(graph: Graph, out: Any, which: Value, *cases: Value) -> Value:
    """onnxruntime selects among few types."""
    chosen, *others = (graph.cast(x, x.dtype if x.dtype.kind == "f" else np.int32) for x in cases)
    for number, case in enumerate(others, 1):
        applies = which
        if which.dtype != bool:
            index = np.array(number, which.dtype)
            applies = graph.elementwise("Equal", graph.batched(which), index, dtype=bool)
        chosen = graph.elementwise("Where", applies, case, chosen)
    return graph.cast(chosen, out.dtype)


def _reshape(graph: Graph, out: Any, x: Tensor, *, dimensions: Any, **_: Any) -> Value:
    return graph.reshape(graph.transpose(x, dimensions or range(x.ndim)), out.shape)


def _broadcast(graph: Graph, out: Any, x: Tensor, *, broadcast_dimensions: Any, **_: Any) -> Tensor:
    sides = dict(zip(broadcast_dimensions, x.shape, strict=True))
    lined_up = graph.reshape(x, tuple(sides.get(axis, 1) for axis in range(out.ndim)))
    return graph.expand(lined_up, out.shape)


def _sliced(graph: Graph, x: Tensor, ranges: dict[int, range]) -> Tensor:
    kept = {axis: span for axis, span in ranges.items() if span != range(x.shape[axis])}
    if not kept:
        return x
    shape = tuple(len(kept.get(axis, range(side))) for axis, side in enumerate(x.shape))
    rows = [  # ONNX would count a stop of -1 from the end
        (span.start, span.stop if span.stop >= 0 else -(2**31), axis + 1, span.step)
        for axis, span in kept.items()
    ]
    return graph.node("Slice", [x, *np.array(rows, np.int64).T], shape, x.dtype)


def _slice(graph: Graph, out: Any, x: Tensor, **params: Any) -> Tensor:
    steps = params["strides"] or (1,) * x.ndim
    spans = map(range, params["start_indices"], params["limit_indices"], steps)
    return _sliced(graph, x, dict(enumerate(spans)))


def _reverse(graph: Graph, out: Any, x: Tensor, *, dimensions: Any) -> Tensor:
    return _sliced(graph, x, {axis: range(x.shape[axis])[::-1] for axis in dimensions})


def _concatenate(graph: Graph, out: Any, *parts: Value, dimension: int) -> Tensor:
    tensors = [graph.batched(part) for part in parts if part.shape[dimension]]
    return graph.node("Concat", tensors, out.shape, out.dtype, axis=dimension + 1)


def _pad(graph: Graph, out: Any, x: Value, filling: Value, *, padding_config: Any) -> Tensor:
    before, after, between = zip(*padding_config, strict=True)
    if any(between) or is_tensor(filling):
        raise Untranslatable("pad, between entries or with a computed value")
    return graph.node("Pad", [x, integers(0, *before, 0, *after), filling], out.shape, out.dtype)


def _pick(graph: Graph, out: Any, entries: Value, places: Value) -> Value:
    if not is_tensor(entries):
        return graph.node("Gather", [entries, places], out.shape, out.dtype)
    if not is_tensor(places):
        return graph.node("Gather", [entries, places], out.shape, out.dtype, axis=1)
    flat = graph.flatten(places)
    picked = graph.node("GatherElements", [entries, flat], flat.shape, out.dtype, axis=1)
    return graph.reshape(picked, out.shape)


def _countable(graph: Graph, x: Tensor) -> Value:
    """onnxruntime reduces neither booleans nor narrow integers."""
    return graph.cast(x, np.int32) if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x


def _reduce(operator: str, graph: Graph, out: Any, x: Tensor, *, axes: Any, **_: Any) -> Value:
    if long_axes := [axis for axis in axes if x.shape[axis] != 1]:
        kept = tuple(1 if axis in axes else side for axis, side in enumerate(x.shape))
        x = _countable(graph, x)
        x = graph.node(f"Reduce{operator}", [x, integers(*onnx_axes(long_axes))], kept, x.dtype)
    return graph.reshape(graph.cast(x, out.dtype), out.shape)


def _arg(operator: str, graph: Graph, out: Any, x: Tensor, *, axes: Any, **_: Any) -> Value:
    x = _countable(graph, x)
    place = graph.node(operator, [x], out.shape, np.int64, axis=axes[0] + 1, keepdims=0)
    return graph.cast(place, out.dtype)


def _cumsum(graph: Graph, out: Any, x: Tensor, *, axis: int, reverse: bool) -> Tensor:
    inputs = [x, np.array(axis + 1, np.int64)]
    return graph.node("CumSum", inputs, out.shape, out.dtype, reverse=int(reverse))


def _ranked(graph: Graph, out: Any, arrays: Any, axis: int, *, largest: bool) -> list[Tensor]:
    """The arrays in the order of the first, and then that order. Ties keep theirs, as in JAX."""
    inputs = [_countable(graph, graph.batched(arrays[0])), integers(out.shape[axis])]
    order = graph.node("TopK", inputs, out.shape, np.int64, axis=axis + 1, largest=int(largest))
    return [
        graph.node("GatherElements", [graph.batched(x), order], out.shape, x.dtype, axis=axis + 1)
        for x in arrays
    ] + [graph.cast(order, np.int32)]


def _sort(graph: Graph, out: Any, *arrays: Value, dimension: int, num_keys: int, **_: Any) -> Any:
    if num_keys > 1:
        raise Untranslatable("sort, by several keys")
    return _ranked(graph, out, arrays, dimension, largest=False)[:-1]


def _top_k(graph: Graph, out: Any, x: Tensor, *, axis: int, **_: Any) -> list[Tensor]:
    return _ranked(graph, out, [x], axis % x.ndim, largest=True)


def _dot(graph: Graph, out: Any, *sides: Value, dimension_numbers: Any, **_: Any) -> Value:
    def grouped(x: Value, summed: Any, shared: Any, *, summed_first: bool) -> Value:
        free = [axis for axis in range(x.ndim) if axis not in (*summed, *shared)]
        groups = [*([axis] for axis in shared), *[free, summed][:: -1 if summed_first else 1]]
        ordered = graph.transpose(graph.cast(x, out.dtype), list(itertools.chain(*groups)))
        return graph.reshape(ordered, tuple(math.prod(x.shape[a] for a in g) for g in groups))

    left, right = zip(sides, *dimension_numbers, strict=True)
    if math.prod(right[0].shape) == math.prod(right[0].shape[a] for a in (*right[1], *right[2])):
        left, right = right, left  # as rows, the whole batch's vectors make one product
    rows, columns = grouped(*left, summed_first=False), grouped(*right, summed_first=True)
    product = graph.node(
        "MatMul", [rows, columns], (*rows.shape[:-1], columns.shape[-1]), out.dtype
    )
    return graph.reshape(product, out.shape)


def _convolve(graph: Graph, out: Any, x: Value, kernel: Value, **params: Any) -> Value:
    x_order, kernel_order, out_order = params["dimension_numbers"]
    is_plain = set(params["lhs_dilation"]) == {1} and params["batch_group_count"] == 1
    if is_tensor(kernel) or not is_plain or x.shape[x_order[0]] != 1:
        raise Untranslatable("conv_general_dilated, other than of one image by fixed weights")
    x = graph.transpose(x, x_order)
    shape = tuple(out.shape[axis] for axis in out_order)
    maps = graph.node(
        "Conv",
        [graph.reshape(x, x.shape[1:]), graph.transpose(kernel, kernel_order)],
        shape[1:],
        out.dtype,
        strides=params["window_strides"],
        pads=np.ravel(params["padding"], order="F").tolist(),
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return graph.transpose(graph.reshape(maps, shape), np.argsort(out_order).tolist())


OPERATORS: dict[str, Rule] = {
    **{name: functools.partial(_elementwise, operator) for name, operator in ELEMENTWISE.items()},
    **{name: functools.partial(_logical, name) for name in LOGICAL},
    **{f"reduce_{name}": functools.partial(_reduce, kind) for name, kind in REDUCTIONS.items()},
    "argmax": functools.partial(_arg, "ArgMax"),
    "argmin": functools.partial(_arg, "ArgMin"),
    "broadcast_in_dim": _broadcast,
    "concatenate": _concatenate,
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda graph, out, x, **_: graph.cast(x, out.dtype),
    "cumsum": _cumsum,
    "dot_general": _dot,
    "max": _max,
    "min": functools.partial(_elementwise, "Min"),
    "pad": _pad,
    "pick": _pick,
    "rem": lambda graph, out, x, y: graph.elementwise("Mod", x, y, fmod=1),
    "reshape": _reshape,
    "rev": _reverse,
    "round": _round,
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "squeeze": lambda graph, out, x, **_: graph.reshape(x, out.shape),
    "top_k": _top_k,
    "transpose": lambda graph, out, x, *, permutation: graph.transpose(x, permutation),
}
