"""JAX functions in onnxruntime, against the same functions in JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from jax import lax

from tailwise.compiled import jit_once
from tailwise.risk import parse_risk
from tailwise.runs.exporting.operators import ELEMENTWISE, Untranslatable
from tailwise.runs.exporting.translating import translated

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(7, 4, 6)).astype(np.float32)
WEIGHTS = RANDOM.normal(size=(4, 6)).astype(np.float32)
RISKS = """mean worst cvar:0.3 var:0.3 optimistic-cvar:0.3 wang:0.2 evar:0.6 mean-std:1 entropic:2
entropic:-1 entropic:1e-6 distortion:0,0.7,1""".split()  # noqa: SIM905


def arithmetic(w, x):
    unit, whole = jnp.tanh(x), (5 * x).astype(jnp.int32)
    pairs = ["add", "sub", "mul", "div", "lt", "le", "gt", "ge", "eq"]
    singles = set(ELEMENTWISE) - {*pairs, "add_any", "pow", "acosh", "log", "sqrt"}
    return [
        *(getattr(lax, name)(x, w) for name in pairs),
        *(getattr(lax, name)(0.9 * unit) for name in sorted(singles)),
        *(f(1 + x**2) for f in (jnp.log, jnp.sqrt, lax.rsqrt, jnp.arccosh, jnp.log2)),
        *(1e6 * f(1e-6 * x) for f in (jnp.log1p, jnp.expm1)),
        *(f(x) for f in (jnp.expm1, jnp.exp2, jnp.round, jnp.square, lax.erfc, jnp.isfinite)),
        *(f(x) for f in (jax.nn.relu, jax.nn.gelu, jax.nn.softplus, jax.nn.elu, jax.nn.silu)),
        *(f(x, axis=0) for f in (jax.nn.softmax, jax.nn.log_softmax, jax.nn.standardize)),
        *(x**power for power in (0, 3, -2)),
        *(abs(x) ** w, x % 0.3, jnp.arctan2(x, w), lax.clamp(-0.5, x, abs(w)), x[0, 0] * w),
        *(whole // 3, whole % 3, whole & 6, whole != 1, ~(x > 0) ^ (w > 0) | (x > 1)),
        *(jnp.where(x > 0, x > w, w > 0), jnp.where(w > 0, whole, 2).astype(jnp.int8)),
    ]


def reductions(w, x):
    tied = jnp.round(abs(x))
    return [
        *(f(x, axis) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min) for axis in (0, None)),
        *(f(x > 1, axis=1) for f in (jnp.any, jnp.all, jnp.sum, jnp.argmax)),
        *(f(tied, axis=0) for f in (jnp.argmax, jnp.argmin, jnp.sort, jnp.argsort, jnp.cumsum)),
        *(*lax.top_k(tied, 2), lax.cumsum(x, 1, reverse=True), jnp.linalg.norm(x), x.var(0)),
        *(w @ x.T, x.T @ w, x @ x.T, w @ x[0], x[:, 0] @ w, x[0] @ x[1], jnp.outer(x[0], w[1])),
        jnp.einsum("abc,bad->dac", x.reshape(2, 2, 6), w.reshape(2, 2, 6)),
    ]


def layouts(w, x):
    place = (3 * x[0]).astype(jnp.int32)  # some are out of range
    return [
        *(x.T, x[::-1, 1::2], x.reshape(3, 8).T[:, None], jnp.tile(x, (2, 1)), jnp.roll(x, 1, 0)),
        *(jnp.concatenate([x, w], 1), jnp.stack([w, x], 1), *jnp.split(x, [1], 1), *x, w + 1),
        *(jnp.pad(x, [(1, 2), (0, 1)], constant_values=3), jnp.broadcast_to(x[0], (2, 3, 6))),
        *(x[np.array([3, 0, 0])], x[place], jnp.asarray(w)[:, place], x[place[0], place[1]]),
        jnp.take_along_axis(x, place[None], 0, fill_value=9),
        lax.dynamic_slice(x, (place[0], 1), (2, 3)),
        *(x.at[1].set(w[0]), x.at[np.array([2, 0]), 1].set(x[0, :2])),
        lax.dynamic_update_slice(w, x[:2, :2], (1, 3)),
    ]


def images(w, x):
    picture, kernel = x.reshape(1, 4, 3, 2), w.reshape(2, 2, 2, 3)
    numbers = "NHWC", "HWIO", "NHWC"
    return [
        lax.conv_general_dilated(picture, kernel, (2, 1), "SAME", dimension_numbers=numbers),
        lax.conv(x[None], w.reshape(3, 4, 2), (1,), "VALID"),
        lax.reduce_window(x, -jnp.inf, lax.max, (2, 3), (2, 2), "SAME"),
        lax.reduce_window(x, 0.0, lax.add, (3, 2), (1, 2), "VALID"),
    ]


def control(w, x):
    def step(carry, rows):
        return jnp.tanh(carry * x[0] + rows[0]), carry @ rows[1]

    return [
        *lax.scan(step, w[0], (x, w), reverse=True),
        lax.fori_loop(0, 3, lambda i, y: y * w + i, x),
        lax.cond(x[0, 0] > 0, jnp.sin, lambda y: y * w, x),
        lax.switch(x[0].argmax(), [jnp.sin, jnp.cos, jnp.zeros_like], x),
        jax.checkpoint(jnp.sin)(x),
        jax.grad(lambda y: jnp.sum(y * jnp.tanh(y * w)))(x),
        x + jax.random.normal(jax.random.key(0), x.shape),
    ]


def risks(w, x):
    masses = jax.nn.softmax(w * x, axis=0)
    return [parse_risk(risk).score(x, masses) for risk in RISKS]


@pytest.mark.parametrize("function", [arithmetic, reductions, layouts, images, control, risks])
def test_a_translated_function_gives_what_jax_does_for_each_row(function):
    expected = jit_once(jax.vmap(function, (None, 0)))(WEIGHTS, ROWS)
    names = [f"result_{index}" for index in range(len(expected))]
    model = translated(function, WEIGHTS, {"x": ROWS.shape[1:]}, names)
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for rows in (slice(None), slice(1)):
        found = session.run(None, {"x": ROWS[rows]})
        for name, ours, theirs in zip(names, found, expected, strict=True):
            theirs = np.asarray(theirs)[rows]
            assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind), name
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lax.lgamma, "lgamma"),
        (lambda x: lax.while_loop(lambda y: y.sum() < 9, jnp.exp, x), "while"),
        (lambda x: x.at[x[0].argmax()].set(0), "scatter, at places that depend on the observation"),
        (lambda x: lax.sort((x, -x), num_keys=2)[0], "sort, by several keys"),
        (lambda x: lax.pad(x, 0.0, [(0, 0, 1)] * 2), "pad, between entries"),
        (lambda x: lax.conv(x[None], x[None], (1,), "SAME"), "conv_general_dilated"),
        (lax.round, "round, away from zero"),
    ],
)
def test_what_has_no_translation_is_refused_by_name(function, message):
    with pytest.raises(Untranslatable, match=message):
        translated(lambda _, x: [function(x)], None, {"x": (4, 6)}, ["y"])


def test_the_bits_of_a_number_are_exact_both_ways():
    edges = np.float32([0, -0.0, 1, 2**-126, 2**127, 3.4e38, np.inf, -np.inf, np.nan])
    drawn = RANDOM.integers(2**23, 255 * 2**23, 1000, np.int32).view(np.float32)
    powers = np.float32(2.0 ** np.arange(-125, 128))
    numbers = np.concatenate([edges, drawn, -drawn, powers, np.nextafter(powers, 0)])

    def function(_, x):
        return x.view(np.int32), x.view(np.int32).view(np.float32)

    model = translated(function, None, {"x": ()}, ["bits", "again"]).SerializeToString()
    bits, again = onnxruntime.InferenceSession(model).run(None, {"x": numbers})
    np.testing.assert_array_equal(bits, numbers.view(np.int32))
    np.testing.assert_array_equal(again, numbers)


def test_constants_are_folded_and_repeats_are_shared():
    def function(w, x):
        return [x @ jnp.exp(w).T, jnp.tanh(x @ jnp.exp(w).T)]

    graph = translated(function, WEIGHTS, {"x": (4, 6)}, ["a", "b"]).graph
    assert [node.op_type for node in graph.node if node.op_type != "Identity"] == ["MatMul", "Tanh"]
    assert len(graph.initializer) == 1
