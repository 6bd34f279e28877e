"""`lacunar compile`, and compiling on a second core during a first run."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from lacunar.cli.output import note

if TYPE_CHECKING:
    from lacunar.data.table import Table


def compile() -> None:
    """Compile the kernels now, so that no later run waits for them. Use it to build an image.

    They are kept beside the package, or in the folder that NUMBA_CACHE_DIR names. They suit this
    kind of processor alone.
    """
    from lacunar.selection.rehearsal import rehearse

    rehearse()
    note("The kernels are compiled.")


@contextmanager
def compiling_ahead(table: "Table") -> Iterator[None]:
    """Once this block has to compile, let another process cache the kernels that `Auto` needs last.

    Numba compiles on one thread at a time. The helper gets no data, and ends with the block.
    """
    from subprocess import DEVNULL, Popen

    from lacunar.compute.kernel import announcing_compilation

    size = "small" if table.cells.is_small else "large"
    command = [sys.executable, "-P", "-m", "lacunar.selection.auto.late_kernels", table.kind, size]

    def start() -> None:
        with suppress(OSError):  # The fit then compiles them itself.
            helper = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
            stack.enter_context(helper)
            stack.callback(helper.kill)

    with ExitStack() as stack, announcing_compilation(start):
        yield
