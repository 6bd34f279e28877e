"""`lacunar compile`."""

from lacunar.cli.output import note


def compile() -> None:
    """Compile the kernels now, so that no later run waits for them. Use it to build an image.

    They are kept beside the package, or in the folder that NUMBA_CACHE_DIR names. They suit this
    kind of processor alone.
    """
    from lacunar.selection.rehearsal import rehearse

    rehearse()
    note("The kernels are compiled.")
