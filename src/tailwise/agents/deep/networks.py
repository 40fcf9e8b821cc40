"""The network of every deep agent: an encoder, shared layers, then each member's own.

Activations keep the batch as their last axis, like the heads that read them.
"""

import itertools
import math
from abc import abstractmethod
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from pydantic import Field, PlainSerializer, PlainValidator

from tailwise.agents.deep.inputs import MOST_DEVIATIONS, Scaling, input_shapes, inputs
from tailwise.agents.protocol import Task
from tailwise.compiled import largest, total
from tailwise.envs.spaces import Observation, Part
from tailwise.errors import InputError
from tailwise.settings import Settings, class_path

Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], Field(max_length=16)]
Features = Float[Array, "feature batch"]
SMALLEST_MAP = 6
"""Convolutions stop shrinking a side of an image at this many cells."""
LARGE_IMAGE = 48
SMALL_LAYER = 64 * 64
"""Up to this many weights, one input needs no matrix product, so acting fits in one kernel."""


class Layer(NamedTuple):
    """An affine map; with a leading axis, one for each member."""

    weight: Float[Array, "*member out in"]
    bias: Float[Array, "*member out 1"]

    def __call__(self, inputs: Array) -> Array:
        if inputs.shape[-1] == 1 and self.weight.size <= SMALL_LAYER:
            return (self.weight * inputs.swapaxes(-1, -2)).sum(-1, keepdims=True) + self.bias
        if inputs.ndim < self.weight.ndim:  # members that share their input share one product
            products = self.weight.reshape(-1, len(inputs)) @ inputs
            return products.reshape(*self.weight.shape[:-1], -1) + self.bias
        return self.weight @ inputs + self.bias


class Weights(NamedTuple):
    encoders: list[list[Layer]]
    """For each part of the observation, its convolutions or the layers applied to each car."""
    own: Any
    """Those of a user's encoder."""
    shared: list[Layer]
    members: list[Layer]
    output: Layer

    def rescaled(self, factor: Array, shift: Array) -> "Weights":
        """Weights whose outputs are `factor` times these, plus `shift`."""
        weight, bias = self.output
        return self._replace(output=Layer(factor * weight, factor * bias + shift))


class Layout(NamedTuple):
    """What a network gives, and what it takes besides the observation."""

    members: int = 1
    actions: int = 1
    atoms: int = 1
    controls: int = 0
    """The size of a continuous action, which joins the encoder's features."""


class Encoder(Settings):
    """Your own first layers, from one observation to a vector of features.

    The observation has the environment's own dictionaries and tuples. Its numbers are
    standardised, its discrete values are one-hot, and its images are (channel, row, column).
    """

    @abstractmethod
    def init(self, key: Array, observation: Any) -> Any:
        """The first weights: any tree of float arrays."""

    @abstractmethod
    def apply(self, weights: Any, observation: Any) -> Array: ...


def _an_encoder(given: Any) -> Encoder | None:
    if given is not None and not isinstance(given, Encoder):
        raise InputError(f"it must be an instance of a tailwise.Encoder, got {given!r:.80}.")
    try:
        hash(given)
    except TypeError:
        raise InputError("its settings must be hashable. Use a tuple in place of a list.") from None
    return given


def _stored(own: Encoder | None) -> Any:
    return own and {"name": class_path(type(own)), "settings": own.model_dump(mode="json")}


class Network(Settings):
    """The widths of the hidden layers, from input to output."""

    encoder: Annotated[
        Encoder | None,
        PlainValidator(_an_encoder),
        PlainSerializer(_stored),
    ] = None
    """Takes the place of `car_layers` and `image_layers`."""
    car_layers: Widths = (64, 64)
    """Applied to each other car together with the ego car, then max-pooled over the cars.
    Used only where the environment observes cars; if empty, the rows are just flattened."""
    image_layers: Widths = (16, 32, 32)
    """The channels of the convolutions over each image; if empty, its pixels are just flattened."""
    shared_layers: Widths = (128,)
    """Layers that all members have in common."""
    member_layers: Widths = (64,)
    """Layers that each member has of its own."""
    dueling: bool = True
    """Whether each action's outputs are a common part plus its own difference from the mean."""

    def init(self, task: Task, layout: Layout, key: Array, output_scale: float = 0.1) -> Weights:
        """He-uniform weights, and small ones at the output."""
        given, own = input_shapes(task), None
        if self.encoder:
            one = task.nested([jnp.zeros(part.shape[:-1]) for part in given])
            own = self.encoder.init(jax.random.fold_in(key, 1), one)
            stacks, features = [], jax.eval_shape(self.encoder.apply, own, one).size
        else:
            plans = [self._plan(task, index, x.shape[:-1]) for index, x in enumerate(given)]
            stacks, features = [plan[0] for plan in plans], sum(plan[1] for plan in plans)
        features += layout.controls
        shared = _shapes(features, self.shared_layers)
        outputs = (layout.actions + self._duels(layout)) * layout.atoms
        each = _shapes((features, *self.shared_layers)[-1], (*self.member_layers, outputs))
        *encoders, first, (*members, last) = _draw(
            [*stacks, shared, [(layout.members, *shape) for shape in each]], key
        )
        output = Layer(output_scale * last.weight, output_scale * last.bias)
        return Weights(encoders, own, first, members, output)

    def features(
        self, task: Task, weights: Weights, scaling: Scaling, observation: Observation
    ) -> Features:
        given = inputs(task, scaling, observation)
        if self.encoder:
            encode = jax.vmap(self.encoder.apply, (None, -1), -1)
            encoded = [encode(weights.own, task.nested(given))]
        elif self._pools(task):
            present = observation.parts[0][1:, 0]
            encoded = [_pool_cars(weights.encoders[0], given[0][:, 1:], present)]
        else:
            encoded = list(map(_encode, task.parts, weights.encoders, given))
        return jnp.concatenate([x.reshape(-1, x.shape[-1]) for x in encoded])

    def __call__(
        self, layout: Layout, weights: Weights, features: Features
    ) -> Float[Array, "atom member action batch"]:
        hidden = features
        for layer in (*weights.shared, *weights.members):
            hidden = jax.nn.relu(layer(hidden))
        output = weights.output
        if self._duels(layout):
            output = Layer(*(_duel(part, layout.actions) for part in output))
        outputs = output(hidden)
        outputs = outputs.reshape(len(outputs), layout.actions, -1, outputs.shape[-1])
        return jnp.moveaxis(outputs, 2, 0)

    def _duels(self, layout: Layout) -> bool:
        return self.dueling and layout.actions > 1

    def _pools(self, task: Task) -> bool:
        return task.observes_cars and bool(self.car_layers) and task.parts[0].shape[0] > 1

    def _plan(self, task: Task, index: int, shape: tuple[int, ...]) -> tuple[list[Any], int]:
        """The shapes of the layers that encode one part, and how many features they give."""
        if self._pools(task):
            return _shapes(2 * (shape[1] - 1), self.car_layers), self.car_layers[-1] + shape[1] - 1
        shapes = []
        for channels in self.image_layers if task.parts[index].kind == "image" else ():
            windows, strides = _window(shape[1:])
            shapes.append((channels, shape[0] * math.prod(windows)))
            sides = (math.ceil(side / by) for side, by in zip(shape[1:], strides, strict=True))
            shape = (channels, *sides)
        return shapes, math.prod(shape)


def _shapes(inputs: int, widths: tuple[int, ...]) -> list[tuple[int, int]]:
    return [(after, before) for before, after in itertools.pairwise((inputs, *widths))]


def _draw(stacks: list[list[Any]], key: Array) -> list[list[Layer]]:
    """One draw compiles faster than many. The last column of each block is the bias."""
    blocks = [(*shape[:-1], shape[-1] + 1) for stack in stacks for shape in stack]
    ends = list(itertools.accumulate(map(math.prod, blocks)))
    draws = jnp.split(jax.random.uniform(key, (ends[-1],), jnp.float32, -1, 1), ends[:-1])
    layers = (
        Layer(drawn[..., :-1] * math.sqrt(6 / (drawn.shape[-1] - 1)), 0.1 * drawn[..., -1:])
        for drawn in map(jnp.reshape, draws, blocks)
    )
    return [list(itertools.islice(layers, len(stack))) for stack in stacks]


def _window(sides: tuple[int, ...]) -> tuple[list[int], list[int]]:
    """A convolution's window and stride along each side."""
    strides = [4 if side >= LARGE_IMAGE else 2 if side > SMALLEST_MAP else 1 for side in sides]
    return [max(stride, 3) for stride in strides], strides


def _encode(part: Part, layers: list[Layer], values: Array) -> Array:
    if part.labels:  # otherwise one lit input among many would hardly move the first layer
        return values * min(math.sqrt(len(values) / len(part.labels)), MOST_DEVIATIONS)
    return _convolve(layers, values)


def _convolve(layers: list[Layer], maps: Float[Array, "channel row column batch"]) -> Array:
    """Each layer is one product with the windows laid side by side. Within a loop on a CPU, the
    gradient of XLA's own convolution is many times slower."""
    for layer in layers:
        for axis, (window, stride) in enumerate(zip(*_window(maps.shape[1:3]), strict=True), 1):
            maps = _windows(maps, axis, window, stride)
        hidden = jax.nn.relu(layer(maps.reshape(len(maps), -1)))
        maps = hidden.reshape(-1, *maps.shape[1:])
    return maps


def _windows(maps: Array, axis: int, window: int, stride: int) -> Array:
    """A channel for each place in a window that slides along an axis, padded evenly with zeros."""
    span = (math.ceil(maps.shape[axis] / stride) - 1) * stride + 1
    spare = span + window - 1 - maps.shape[axis]
    padded = jnp.pad(
        maps, [(spare // 2, spare - spare // 2) if i == axis else (0, 0) for i in range(4)]
    )
    places = [jax.lax.slice_in_dim(padded, i, i + span, stride, axis) for i in range(window)]
    return jnp.stack(places, axis=1).reshape(-1, *places[0].shape[1:])


def _pool_cars(
    layers: list[Layer], rows: Float[Array, "row column batch"], present: Array
) -> Features:
    ego, others = rows[0], rows[1:].swapaxes(0, 1)
    pairs = jnp.concatenate([others, jnp.broadcast_to(ego[:, None], others.shape)])
    hidden = layers[0](pairs.reshape(len(pairs), -1))
    for layer in layers[1:]:
        hidden = layer(jax.nn.relu(hidden))
    per_car = hidden.reshape(-1, *present.shape) * present
    return jnp.concatenate([jax.nn.relu(largest(per_car, 1)), ego])


def _duel(part: Float[Array, "member out in"], actions: int) -> Float[Array, "member out in"]:
    """Dueling is linear, so it is applied to the weights, which are fewer than the outputs."""
    blocks = part.reshape(len(part), actions + 1, -1, part.shape[-1])
    common, own = blocks[:, :1], blocks[:, 1:]
    mean = total(own, 1)[:, None] / actions
    return (common + own - mean).reshape(len(part), -1, part.shape[-1])
