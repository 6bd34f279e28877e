"""Refusing a job that cannot fit, before it allocates."""

import sys
from collections.abc import Iterator

from lacunar.runtime.cgroups import memory_headrooms
from lacunar.runtime.errors import MemoryLimitError

if sys.platform != "win32":
    import resource

_NEGLIGIBLE = 32 << 20  # A judgement: a smaller job is not worth the cost of reading the limits.


def require_memory(n_bytes: float, job: str, alternative: str) -> None:
    """Raise `MemoryLimitError` if `job` needs more than the process may still allocate."""
    if n_bytes > _NEGLIGIBLE and n_bytes > (free := free_memory()):
        raise MemoryLimitError(
            f"{job} needs about {format_bytes(n_bytes)} of memory, and this process may take "
            f"{format_bytes(free)} more. {alternative}"
        )


def free_memory() -> float:
    """Return the bytes left under the machine's, the cgroups' and `ulimit`'s caps."""
    return max(0.0, min(_headrooms()))


def is_address_space_capped() -> bool:
    """Say whether `ulimit -v` applies."""
    if sys.platform == "win32":
        return False
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def format_bytes(n_bytes: float) -> str:
    """Write a size in the unit that suits it.

    >>> format_bytes(160e9)
    '160.0 GB'
    """
    size, unit = next((s for s in ((1e12, "TB"), (1e9, "GB")) if n_bytes >= s[0]), (1e6, "MB"))
    return f"{n_bytes / size:,.1f} {unit}"


def _headrooms() -> Iterator[float]:
    import psutil

    own = psutil.Process().memory_info()
    yield psutil.virtual_memory().total - own.rss
    yield from memory_headrooms(own.rss)
    if sys.platform != "win32":
        data = getattr(own, "data", own.rss)  # macOS does not report it.
        for kind, used in (resource.RLIMIT_AS, own.vms), (resource.RLIMIT_DATA, data):
            if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield cap - used
