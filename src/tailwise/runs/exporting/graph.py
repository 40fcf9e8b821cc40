"""An ONNX graph under construction, in which every tensor has the batch as a further first axis.

Shapes and axes are given as for one observation. Values that do not depend on the observation are
NumPy or JAX arrays, and become the model's stored constants.
"""

import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from onnx import NodeProto, ValueInfoProto, helper

Shape = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Tensor:
    """A value that depends on the observation, and the operator that makes it."""

    shape: Shape
    dtype: np.dtype[Any]
    operator: str | None = None
    """`None` for an input."""
    inputs: tuple[Any, ...] = ()
    attributes: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def ndim(self) -> int:
        return len(self.shape)


Value = Any
"""A `Tensor`, or a constant array."""


def is_tensor(value: Value) -> bool:
    return isinstance(value, Tensor)


def identity_of(value: Value) -> Hashable:
    """Equal for values that are known to be equal, for as long as they exist."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return id(value)


def integers(*values: int) -> np.ndarray:
    return np.array(values, np.int64)


def onnx_axes(axes: Sequence[int]) -> list[int]:
    return [axis + 1 for axis in axes]


def onnx_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """Makes each tensor once. Every node takes time, however small its arrays, so operators
    that would change nothing, or undo each other, are left out."""

    def __init__(self, inputs: dict[str, Shape]) -> None:
        self.inputs = {name: Tensor(shape, np.dtype(np.float32)) for name, shape in inputs.items()}
        self._made: dict[Hashable, Tensor] = {}

    def node(
        self, operator: str, inputs: Sequence[Value], shape: Shape, dtype: Any, **attributes: Any
    ) -> Tensor:
        key = operator, *map(identity_of, inputs), repr(attributes)
        made = Tensor(tuple(shape), np.dtype(dtype), operator, tuple(inputs), attributes)
        return self._made.setdefault(key, made)

    def reshape(self, x: Value, shape: Shape) -> Value:
        if not is_tensor(x):
            return x.reshape(shape)
        source = x.inputs[0] if x.operator == "Reshape" else x
        if source.shape == tuple(shape):
            return source
        return self.node("Reshape", [source, integers(0, *shape)], shape, x.dtype)

    def flatten(self, x: Value) -> Value:
        return self.reshape(x, (math.prod(x.shape),))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        shape = tuple(x.shape[axis] for axis in order)
        moving = [axis for axis in order if x.shape[axis] != 1]
        if moving == sorted(moving):
            return self.reshape(x, shape)
        if not is_tensor(x):
            return jnp.transpose(x, order)
        return self.node("Transpose", [x], shape, x.dtype, perm=[0, *onnx_axes(order)])

    def cast(self, x: Value, dtype: Any) -> Value:
        if x.dtype == dtype:
            return x
        if not is_tensor(x):
            return x.astype(dtype)
        return self.node("Cast", [x], x.shape, dtype, to=onnx_type(dtype))

    def expand(self, x: Tensor, shape: Shape) -> Tensor:
        if x.shape == tuple(shape):
            return x
        return self.node("Expand", [x, integers(1, *shape)], shape, x.dtype)

    def batched(self, x: Value) -> Tensor:
        """A constant is repeated for each observation."""
        if is_tensor(x):
            return x
        count = self.node("Shape", [next(iter(self.inputs.values()))], (), np.int64, end=1)
        shape = self.node("Concat", [count, integers(*x.shape)], (), np.int64, axis=0)
        return self.node("Expand", [x, shape], x.shape, x.dtype)

    def elementwise(self, operator: str, *operands: Value, dtype: Any = None, **how: Any) -> Tensor:
        """The operands broadcast. By default, the result has the type of the last."""
        shape = np.broadcast_shapes(*(x.shape for x in operands))
        first = next(filter(is_tensor, operands))
        if first.operator == "Reshape" and all(_lines_up(x, first, shape) for x in operands):
            # Put off, a reshape often meets the one that undoes it.
            before = first.inputs[0].shape
            moved = [self.reshape(x, before if x.shape == shape else ()) for x in operands]
            return self.reshape(self.elementwise(operator, *moved, dtype=dtype, **how), shape)
        narrow = [x.inputs[0] if _is_expanded(x) else x for x in operands]
        least = np.broadcast_shapes((1,) * len(shape), *(x.shape for x in narrow))
        aligned = [  # constants too, or onnxruntime may take a scalar to each entry in turn
            self.reshape(x, (1,) * (len(shape) - x.ndim + (not is_tensor(x))) + x.shape)
            for x in narrow
        ]
        made = self.node(operator, aligned, least, dtype or operands[-1].dtype, **how)
        return self.expand(made, shape)

    def written(self, outputs: dict[str, Tensor]) -> tuple[list[NodeProto], dict[str, Any]]:
        """The nodes that the outputs need, in order, and their constants by name."""
        ends = [Tensor(x.shape, x.dtype, "Identity", (x,)) for x in outputs.values()]
        needed, wanted = [], set(map(id, ends))
        for tensor in [*ends, *reversed(self._made.values())]:
            if id(tensor) in wanted:
                needed.append(tensor)
                wanted.update(map(id, tensor.inputs))
        named = zip([*self.inputs.values(), *ends], [*self.inputs, *outputs], strict=True)
        names = {identity_of(tensor): name for tensor, name in named}
        nodes, constants = [], {}

        def name_of(x: Value) -> str:
            name = names.setdefault(identity_of(x), f"value_{len(names)}")
            if not is_tensor(x):
                constants[name] = x
            return name

        for tensor in reversed(needed):
            assert tensor.operator
            inputs, results = list(map(name_of, tensor.inputs)), [name_of(tensor)]
            if tensor.operator == "TopK":  # its tensor stands for the places, which come second
                results.insert(0, f"{results[0]}_unused")
            nodes.append(helper.make_node(tensor.operator, inputs, results, **tensor.attributes))
        return nodes, constants


def declared(tensors: dict[str, Tensor]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, onnx_type(x.dtype), ["batch", *x.shape])
        for name, x in tensors.items()
    ]


def abstract(x: Value) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


def _is_expanded(x: Value) -> bool:
    return is_tensor(x) and x.operator == "Expand" and is_tensor(x.inputs[0])


def _lines_up(x: Value, reshaped: Tensor, shape: Shape) -> bool:
    """Whether `x` can take the shape that `reshaped` came from, at no cost."""
    if not is_tensor(x):
        return x.shape == shape or x.size == 1
    return (
        x.shape == shape
        and x.operator == "Reshape"
        and x.inputs[0].shape == reshaped.inputs[0].shape
    )
