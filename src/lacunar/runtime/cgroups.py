"""The limits that containers, systemd and Slurm set on Linux, in cgroups of either version."""

import math
import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_ROOT = Path("/")


def memory_headrooms(resident: int) -> Iterator[int]:
    """Yield the bytes left under each memory limit, for a process that holds `resident`."""
    for group in _groups("memory"):
        for name in "memory.max", "memory.high", "memory.limit_in_bytes":
            if (limit := _read(group / name)).isdigit():
                # Count the group's other processes too, but not its file cache, which can be freed.
                stat = dict(line.split() for line in _read(group / "memory.stat").splitlines())
                yield int(limit) - max(resident, int(stat.get("anon", stat.get("total_rss", 0))))


@cache  # It is needed for every call to a model.
def cpu_quotas() -> list[int]:
    """Return each CPU quota, rounded up to whole cores."""
    names = "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"
    pairs = (" ".join(_read(group / name) for name in names).split() for group in _groups("cpu"))
    return [math.ceil(int(p[0]) / int(p[1])) for p in pairs if len(p) == 2 and p[0].isdigit()]


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's group and of those above it, whose limits all hold."""
    for line in _read(_ROOT / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        mount = _ROOT / "sys/fs/cgroup" / (controller if controllers else "")
        parts = path.split("/")
        # A container may have its own group mounted as the root, while /proc lists the whole path.
        while parts and not os.path.isdir(mount.joinpath(*parts)):  # noqa: PTH112  Never raises.
            del parts[0]
        yield from (mount.joinpath(*parts[:depth]) for depth in range(len(parts) + 1))


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="surrogateescape").strip()
    except OSError:
        return ""
