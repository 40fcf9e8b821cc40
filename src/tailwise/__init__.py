"""Risk-sensitive, uncertainty-aware reinforcement learning, aimed at autonomous driving.

The built-in environments are registered with Gymnasium as soon as both are imported, in either
order. Everything else, JAX included, is imported when it is first used.
"""

import lazy_loader
import wrapt

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

wrapt.register_post_import_hook("tailwise.api.registration:register", "gymnasium")
