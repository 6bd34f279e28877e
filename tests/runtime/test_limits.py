"""Limits of other machines, with stand-ins for their files and their platform."""

import errno
import os
import tomllib
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from packaging.requirements import Requirement

import lacunar
from lacunar.cli import app
from lacunar.runtime import memory, threads
from lacunar.runtime.errors import MemoryLimitError

GB = 10**9
NO_LIMIT = 2**63 - 4096


@pytest.fixture
def machine(tmp_path, monkeypatch):
    from lacunar.runtime import cgroups

    def build(membership, files):
        named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
        for name, text in (named | {"proc/self/cgroup": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    own = SimpleNamespace(rss=GB, vms=GB)
    monkeypatch.setattr(cgroups, "_ROOT", tmp_path)
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: own)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=100 * GB))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "sys", SimpleNamespace(platform="linux"))
    cgroups.cpu_quotas.cache_clear()
    yield build
    cgroups.cpu_quotas.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "free", "cores"),
    [
        pytest.param(
            "0::/a.slice/b.service",
            {
                "a.slice/memory.max": 5 * GB,
                "a.slice/memory.stat": f"anon {2 * GB}\nfile {3 * GB}",
                "a.slice/cpu.max": "250000 100000",
                "a.slice/b.service/memory.max": "max",
                "a.slice/b.service/cpu.max": "max 100000",
                "other.slice/memory.max": GB,
            },
            3,
            3,
            id="systemd",
        ),
        pytest.param(
            "5:memory:/slurm/job/step\n4:cpu,cpuacct:/slurm/job\n1:name=systemd:/x\n0::/x",
            {
                "memory/memory.limit_in_bytes": NO_LIMIT,
                "memory/slurm/job/memory.limit_in_bytes": 8 * GB,
                "memory/slurm/job/step/memory.limit_in_bytes": NO_LIMIT,
                "cpu/cpu.cfs_quota_us": -1,
                "cpu/cpu.cfs_period_us": 100000,
                "cpu/slurm/job/cpu.cfs_quota_us": 400000,
                "cpu/slurm/job/cpu.cfs_period_us": 100000,
            },
            7,
            4,
            id="slurm-v1",
        ),
        pytest.param(
            "5:memory:/docker/abc/job",
            {"memory/memory.limit_in_bytes": 8 * GB, "memory/job/memory.limit_in_bytes": 4 * GB},
            3,
            64,
            id="inside-docker-v1",
        ),
        pytest.param(
            "0::/", {"memory.high": 2 * GB, "cpu.max": "10000 100000"}, 1, 1, id="docker-v2"
        ),
        pytest.param("", {}, 99, 64, id="none"),
    ],
)
def test_the_tightest_cgroup_sets_memory_and_threads(machine, membership, files, free, cores):
    machine(membership, files)

    assert (memory.free_memory(), threads.available_cores()) == (free * GB, cores)


@pytest.mark.parametrize("platform", ["win32", "darwin"])
def test_memory_is_guarded_on_other_platforms(monkeypatch, platform):
    monkeypatch.setattr(memory, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=GB, vms=GB))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=1.5 * GB))

    with pytest.raises(MemoryLimitError, match=r"500\.0 MB more"):
        memory.require_memory(GB, "The job", "Do less.")


@pytest.mark.parametrize(
    ("platform", "filename", "status"),
    [("win32", None, 141), ("win32", "a?", 2), ("linux", None, 2)],
)
def test_a_closed_pipe_is_einval_on_windows(monkeypatch, tmp_path, platform, filename, status):
    def fail(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument", filename)

    with (tmp_path / "out").open("w") as stdout:
        monkeypatch.setattr(app, "sys", SimpleNamespace(platform=platform, stdout=stdout))
        monkeypatch.setattr(
            "lacunar.cli.output.sys", SimpleNamespace(platform=platform, stderr=stdout)
        )
        monkeypatch.setattr(app, "app", fail)
        assert app.main([]) == status


@pytest.mark.parametrize(("machine_type", "allows_newer"), [("x86_64", False), ("arm64", True)])
def test_intel_macs_get_a_numba_that_has_a_wheel(machine_type, allows_newer):
    project = tomllib.loads((Path(lacunar.__file__).parents[2] / "pyproject.toml").read_text())
    mac = {"sys_platform": "darwin", "platform_machine": machine_type}
    needs = [
        need.specifier
        for need in map(Requirement, project["project"]["dependencies"])
        if need.name == "numba" and (not need.marker or need.marker.evaluate(mac))
    ]

    assert all("0.62.1" in need for need in needs)
    assert all("0.63.0" in need for need in needs) == allows_newer
