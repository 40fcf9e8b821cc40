import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tailwise.compiled import ascending, jit, largest, total


@pytest.mark.parametrize(("tuned", "plain"), [(total, jnp.sum), (largest, jnp.max)])
@pytest.mark.parametrize("shape", [(3, 5, 2), (3, 100, 2)])
def test_written_out_reductions_match_the_plain_ones(tuned, plain, shape):
    terms = np.random.default_rng(0).normal(size=shape).astype(np.float32)

    def value_and_gradient(reduce):
        return jit(jax.value_and_grad(lambda x: jnp.sum(reduce(x, 1) ** 2)))(terms)

    for ours, theirs in zip(value_and_gradient(tuned), value_and_gradient(plain), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("count", [1, 2, 7, 32, 51])
def test_the_sorting_network_sorts(count):
    terms = np.random.default_rng(0).normal(size=(count, 3, 50)).astype(np.float32)
    np.testing.assert_array_equal(jit(ascending)(terms), np.sort(terms, axis=0))
