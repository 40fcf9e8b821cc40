"""Risk-sensitive, uncertainty-aware reinforcement learning, aimed at autonomous driving.

Importing it registers the built-in environments with Gymnasium. Everything else, JAX included, is
imported when it is first used.
"""

import lazy_loader

from tailwise.api.registration import register

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register()
