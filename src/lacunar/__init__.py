"""Recommendations, completion and readable maps for mostly empty two-way tables.

`__init__.pyi` lists the public names. Each loads on first use, so that start-up stays quick.
"""

import pkgutil
import re

import lazy_loader

# `attach_stub` would open the stub as a file, which it is not inside a zip.
_stub = (pkgutil.get_data(__name__, "__init__.pyi") or b"").decode()
_exports: dict[str, list[str]] = {}
for _module, _name in re.findall(r"^from \.([\w.]+) import[\s(]+(\w+)", _stub, re.MULTILINE):
    _exports.setdefault(_module, []).append(_name)

__getattr__, _, __all__ = lazy_loader.attach(__name__, ["spark"], _exports)
__all__.remove("spark")  # `import *` and `help` must work without that extra.


def __dir__() -> list[str]:
    return __all__
