"""Refusing a job that cannot fit, before it allocates."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from lacunar.runtime.errors import MemoryLimitError

_NEGLIGIBLE = 32 << 20
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(n_bytes: float, job: str, alternative: str) -> None:
    """Raise `MemoryLimitError` if `job` needs more than the process may still allocate."""
    if n_bytes > _NEGLIGIBLE and n_bytes > (free := free_memory()):
        raise MemoryLimitError(
            f"{job} needs about {format_bytes(n_bytes)} of memory, and this process may take "
            f"{format_bytes(free)} more. {alternative}"
        )


def free_memory() -> float:
    """Return the bytes left under the machine's, the container's and `ulimit`'s caps."""
    return max(0.0, min(_headrooms(), default=float("inf")))


def is_address_space_capped() -> bool:
    """Say whether `ulimit -v` applies."""
    if sys.platform == "win32":
        return False
    import resource

    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def format_bytes(n_bytes: float) -> str:
    """Write a size in the unit that suits it.

    >>> format_bytes(160e9)
    '160.0 GB'
    """
    size, unit = next((s for s in ((1e12, "TB"), (1e9, "GB")) if n_bytes >= s[0]), (1e6, "MB"))
    return f"{n_bytes / size:,.1f} {unit}"


def _headrooms() -> Iterator[float]:
    if sys.platform == "win32":
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    pages = _read("/proc/self/statm").split() or ["0"] * 6
    mapped, resident, data = (int(pages[field]) * page for field in (0, 1, 5))
    yield os.sysconf("SC_PHYS_PAGES") * page - resident
    for limit in map(_read, _CGROUP_LIMITS):
        if limit.isdigit():
            yield int(limit) - resident
    for kind, used in (resource.RLIMIT_AS, mapped), (resource.RLIMIT_DATA, data):
        if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            yield cap - used


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
