import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """One cache for the tests and the commands that they start, and none in the user's folders."""
    import jax

    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = folder
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


@pytest.fixture
def public_data():
    if "TAILWISE_TEST_DATA" not in os.environ:
        pytest.skip("TAILWISE_TEST_DATA is not set")
    return Path(os.environ["TAILWISE_TEST_DATA"])


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """A short run of the default agent on the road."""
    import tailwise

    return tailwise.train("highway-fast", steps=300_000, out=tmp_path_factory.mktemp("driver"))
