"""Time one side of a job, in a process of its own: `worker MODULE FUNCTION WARM OUT ARGS...`."""

import ctypes
import gc
import json
import os
import re
import resource
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np


def memory(field: str, process: int | str = "self") -> int:
    """Return one of Linux's figures for a process, in bytes."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def main(module: str, function: str, warm: str, out: str, *arguments: str) -> None:
    call = getattr(import_module(module), function)(*arguments)
    if warm == "True":
        call()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Restart the high-water mark.
    before, seconds = memory("VmRSS"), np.inf
    for _ in range(int(os.getenv("REPEATS", "1"))):
        start = time.perf_counter()
        answer = call()
        seconds = min(seconds, time.perf_counter() - start)
    peak = memory("VmHWM")
    peak = max(peak, 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)  # A command's.
    np.savez(out, **(answer() if callable(answer) else answer or {}))
    print()  # A peer may have left a progress bar on the line.
    print(json.dumps({"seconds": seconds, "peak": peak, "added": peak - before}))


if __name__ == "__main__":
    main(*sys.argv[1:])
