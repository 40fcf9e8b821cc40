"""Each tuned piece against its plain form."""

import jax.numpy as jnp
import numpy as np
import pytest
from highway_env.utils import are_polygons_intersecting

from tailwise.driving import trig
from tailwise.driving.collisions import contact
from tailwise.driving.neighbours import in_lane, nearest_in_lanes, sort_along_road
from tailwise.driving.vehicles import Cars, Motion


@pytest.mark.parametrize(
    ("tuned", "plain", "bound"),
    [(trig.sin, np.sin, np.pi), (trig.cos, np.cos, np.pi), (trig.arcsin, np.arcsin, 0.5**0.5)],
)
def test_polynomials_match_the_functions(tuned, plain, bound):
    x = np.linspace(-bound, bound, 1001)
    np.testing.assert_allclose(tuned(jnp.asarray(x)), plain(x), atol=2e-6)


@pytest.mark.parametrize("count", [1, 2, 9, 10])
def test_exchanges_sort_any_order(count):
    table = np.random.default_rng(0).normal(size=(len(Cars._fields), count, 6)).astype(np.float32)
    expected = np.take_along_axis(table, table[:1].argsort(axis=1), axis=1)
    np.testing.assert_array_equal(sort_along_road(Cars(*table)), expected)


@pytest.mark.parametrize("ahead", [True, False])
def test_the_sweep_finds_what_a_search_of_all_pairs_does(ahead):
    random = np.random.default_rng(0)
    values, present = random.normal(size=(7, 1, 5)), random.random((7, 3, 5)) < 0.4
    lanes = random.integers(3, size=(7, 5))
    table = nearest_in_lanes(jnp.asarray(values), present, jnp.array([99.0]), ahead=ahead)
    (found,) = in_lane(table, lanes)
    for car, env in np.ndindex(7, 5):
        others = range(car + 1, 7) if ahead else range(car - 1, -1, -1)
        nearest = (values[i, 0, env] for i in others if present[i, lanes[car, env], env])
        assert found[car, env] == pytest.approx(next(nearest, 99))


def test_contact_matches_a_general_polygon_test():
    random = np.random.default_rng(0)
    centres = random.uniform(-4, 4, (2, 300)) + 1j * random.uniform(-2, 2, (2, 300))
    facing, speeds = np.exp(1j * random.uniform(-1, 1, (2, 300))), random.uniform(0, 30, (2, 300))
    a, b = map(Motion, centres.real, centres.imag, speeds, facing.real, facing.imag)
    found = contact(a, b, dt=0.2)

    def points(z):
        return np.stack([z.real, z.imag], axis=-1)

    outline = np.array([-2.5 - 1j, -2.5 + 1j, 2.5 + 1j, 2.5 - 1j, -2.5 - 1j])
    polygons = points(centres[..., None] + facing[..., None] * outline)
    moves = points(0.2 * speeds * facing)
    for i in range(300):
        overlapping, coming, move = are_polygons_intersecting(*polygons[:, i], *moves[:, i])
        assert (found.overlapping[i], found.coming[i]) == (overlapping, coming)
        if coming:
            np.testing.assert_allclose([found.push_x[i], found.push_y[i]], move / 2, atol=1e-4)
    assert 0 < found.overlapping.sum() < found.coming.sum() < 300
