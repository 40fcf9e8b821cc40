"""Running a traced JAX function on tensors, which writes its operations into a graph."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from onnx import ModelProto, helper, numpy_helper

from tailwise.compiled import for_xla, jit_once
from tailwise.runs.exporting.graph import (
    Graph,
    Shape,
    Value,
    abstract,
    declared,
    identity_of,
    is_tensor,
)
from tailwise.runs.exporting.operators import OPERATORS, Untranslatable
from tailwise.runs.exporting.rewrites import REWRITES

OPSET = 18
CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")


def translated(
    function: Callable[..., Any], weights: Any, inputs: dict[str, Shape], outputs: Sequence[str]
) -> ModelProto:
    """The model that applies `function(weights, *inputs)` to each row of a float32 batch.

    Integers come out as int64. All that depends only on the weights is worked out now.
    """
    graph, nodes, results, stored = Graph(inputs), [], {}, {}

    def constants(weights: Any) -> dict[str, Any]:
        """Traced, so that one compiled program gives them all."""
        applied = functools.partial(function, weights)
        values = _Translator(graph).call(applied, *graph.inputs.values())
        for name, x in zip(outputs, map(graph.batched, values), strict=True):
            results[name] = graph.cast(x, np.int64) if x.dtype.kind in "iu" else x
        written, arrays = graph.written(results)
        nodes.extend(written)
        stored.update(arrays)
        return {name: x for name, x in arrays.items() if isinstance(x, jax.Array)}

    with for_xla(False):
        stored.update(jax.device_get(jit_once(constants)(weights)))
    arrays = [numpy_helper.from_array(np.asarray(x), name) for name, x in stored.items()]
    body = helper.make_graph(nodes, "decision", declared(graph.inputs), declared(results), arrays)
    return helper.make_model_gen_version(body, opset_imports=[helper.make_opsetid("", OPSET)])


class _Translator:
    """What is asked for twice is worked out once, so the two halves of `assess` share a network."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._known: dict[Hashable, tuple[list[Value], list[Value]]] = {}
        self._rewriting: list[str] = []

    def call(self, function: Callable[..., Any], *operands: Value) -> list[Value]:
        return self._run(jax.make_jaxpr(function)(*map(abstract, operands)), operands)

    def _run(self, traced: Any, operands: Sequence[Value]) -> list[Value]:
        jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
        values = dict(zip(jaxpr.constvars, map(_plain, constants), strict=True))
        values.update(zip(jaxpr.invars, operands, strict=True))

        def read(atom: Any) -> Value:
            if isinstance(atom, core.Literal):
                return np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
            return values[atom]

        for equation in jaxpr.eqns:
            given = list(map(read, equation.invars))
            key = equation.primitive, *equation.params.items(), *map(identity_of, given)
            if key not in self._known:  # the operands are kept, so that their ids stay theirs
                self._known[key] = given, self._apply(equation, given)
            values.update(zip(equation.outvars, self._known[key][1], strict=True))
        return list(map(read, jaxpr.outvars))

    def _apply(self, equation: Any, operands: list[Value]) -> list[Value]:
        name, params = equation.primitive.name, equation.params
        if name in CALLS:
            return self._run(params.get("jaxpr") or params["call_jaxpr"], operands)
        if not any(map(is_tensor, operands)):
            return jax.tree.leaves(equation.primitive.bind(*operands, **params))
        if name in OPERATORS:
            out = equation.outvars[0].aval
            return jax.tree.leaves(OPERATORS[name](self.graph, out, *operands, **params))
        if name == "scan":
            return self._scan(equation, operands)
        if name == "call_hi_primitive":  # such as a sorted search, which JAX itself can spell out
            return self.call(functools.partial(equation.primitive.to_lojax, **params), *operands)
        if name == "cond":
            return self._cond(params["branches"], *operands)
        if name not in REWRITES:
            raise Untranslatable(name)
        if name in self._rewriting:
            raise Untranslatable(f"{name}, at places that depend on the observation")
        self._rewriting.append(name)
        results = self.call(functools.partial(REWRITES[name], **params), *operands)
        self._rewriting.pop()
        return results

    def _scan(self, equation: Any, operands: list[Value]) -> list[Value]:
        """Unrolled. What is scanned over, or collected, has one more axis than in the body."""
        body, order = equation.params["jaxpr"], -1 if equation.params["reverse"] else 1
        carried = _count_alike(equation.outvars, body.out_avals)
        fixed = _count_alike(equation.invars, body.in_avals) - carried
        carry, scanned = operands[fixed : fixed + carried], operands[fixed + carried :]
        collected = []
        rows = [self.call(jnp.unstack, x) for x in scanned]
        for step in range(equation.params["length"])[::order]:
            results = self._run(body, [*operands[:fixed], *carry, *(row[step] for row in rows)])
            carry = results[:carried]
            collected.append(results[carried:])
        stacks = zip(*collected[::order], strict=True)
        return carry + [self.call(lambda *xs: jnp.stack(xs), *stack)[0] for stack in stacks]

    def _cond(self, branches: Any, index: Value, *operands: Value) -> list[Value]:
        """The rows of a batch may take different branches, so all are worked out."""
        outcomes = zip(*(self._run(branch, operands) for branch in branches), strict=True)
        return [self.call(jax.lax.select_n, index, *cases)[0] for cases in outcomes]


def _count_alike(outer: Sequence[Any], inner: Sequence[Any]) -> int:
    return sum(atom.aval.ndim == aval.ndim for atom, aval in zip(outer, inner, strict=True))


def _plain(constant: Any) -> Value:
    return constant if isinstance(constant, jax.Array) else np.asarray(constant)
