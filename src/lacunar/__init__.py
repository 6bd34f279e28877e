"""Recommendations, completion and readable maps for mostly empty two-way tables.

`__init__.pyi` lists the public names. Each loads on first use, so that start-up stays quick.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
