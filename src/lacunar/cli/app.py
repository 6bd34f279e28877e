"""The list of commands, and how each of them ends."""

import gc
import os
import shlex
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import cast

from cyclopts import App, CycloptsError, Parameter

from lacunar.cli import (
    bandit,
    ca,
    compiling,
    complete,
    describe,
    evaluate,
    factorize,
    operations,
    recommending,
    serve,
)
from lacunar.cli.output import discard, is_closed_pipe, note
from lacunar.data.notes import flags_of
from lacunar.io.options import UndecidedError
from lacunar.runtime.addresses import withholding_passwords
from lacunar.runtime.errors import LacunarError, LacunarWarning
from lacunar.runtime.memory import is_address_space_capped

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141

app = App(
    name="lacunar",
    help="Recommendations, completion and readable maps for mostly empty two-way tables.",
    help_format="markdown",
    default_parameter=Parameter(negative_iterable=(), negative_none=()),
)

for position, command in enumerate(
    [
        describe.describe,
        recommending.fit,
        recommending.recommend,
        recommending.predict,
        recommending.similar,
        recommending.audience,
        recommending.explain,
        operations.embed,
        operations.forget,
        evaluate.evaluate,
        complete.complete,
        factorize.factorize,
        ca.ca,
        serve.serve,
        compiling.compile,
    ]
):
    app.command(cast(Callable[..., None], command), sort_key=position)
app.command(bandit.bandit)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    # Arrow's own allocator reserves a gigabyte of addresses, which `ulimit -v` would count.
    if is_address_space_capped():
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    try:
        given = sys.argv[1:] if arguments is None else arguments
        with warnings.catch_warnings(), withholding_passwords(given) as words:
            warnings.simplefilter("default", LacunarWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Warning: {message}")
            app(words, exit_on_error=False, print_error=False, result_action="return_value")
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except UndecidedError as error:
        commands = [f"  {shlex.join(['lacunar', *words, *flags_of(c)])}" for c in error.choices]
        return _fail(*error.lines, *["Run one of:"] * bool(commands), *commands)
    except (LacunarError, CycloptsError) as error:
        return _fail(str(error))
    except OSError as error:
        if is_closed_pipe(error):
            discard(sys.stdout)
            return PIPE_CLOSED
        return _fail(f"{error.filename or 'Standard output'}: {error.strerror or error}.")
    except MemoryError:
        return _fail("The job ran out of memory. Try a smaller table or a smaller model.")
    return 0


def run() -> int:
    """As `main`, for a process that does nothing else."""
    # The libraries make half a million lasting objects, and each collection would walk them all.
    gc.set_threshold(1_000_000)
    status = main()
    gc.freeze()  # Python collects once more as it exits.
    return status


def _fail(message: str, *details: str) -> int:
    note(f"Error: {message}", *details)
    return BAD_INPUT
