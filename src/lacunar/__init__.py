"""Recommendations, completion and readable maps for mostly empty two-way tables.

`__init__.pyi` lists the public names. Each loads on first use, so that start-up stays quick.
"""

import lazy_loader

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
__all__.remove("spark")  # `import *` and `help` must work without that extra.


def __dir__() -> list[str]:
    return __all__
