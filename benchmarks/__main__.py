"""Run the named jobs, or all but the very large ones."""

import pkgutil
import sys
from importlib import import_module

from benchmarks import jobs
from benchmarks.environments import MissingInputError
from benchmarks.harness import JOBS, describe_machine

for module in pkgutil.iter_modules(jobs.__path__):
    import_module(f"{jobs.__name__}.{module.name}")

names = sys.argv[1:] or [name for name, entry in JOBS.items() if not entry.on_request]
if unknown := set(names) - set(JOBS):
    sys.exit(f"No job {', '.join(unknown)}. The jobs are {', '.join(JOBS)}.")
print(describe_machine())
for name in names:
    print(f"\n## {name}: {JOBS[name].run.__doc__}", flush=True)
    try:
        JOBS[name].run()
    except MissingInputError as error:
        print(f"Skipped: {error}")
