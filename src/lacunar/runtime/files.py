"""Atomic writes: a file is either replaced completely or left as it was."""

import os
import secrets
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

PathLike = str | os.PathLike[str]


def make_private(path: PathLike) -> None:
    """Create `path` if it is missing, and let only its owner open it."""
    Path(path).touch(0o600)
    if sys.platform == "win32":  # Modes mean nothing there. S-1-3-4 is the file's owner.
        rights = ["/inheritance:r", "/grant:r", "*S-1-3-4:F"]
        subprocess.run(["icacls", os.fspath(path), *rights], capture_output=True, check=False)
    elif Path(path).stat().st_mode & 0o077:
        with suppress(PermissionError):  # FAT and some network shares have no modes to set.
            Path(path).chmod(0o600)


@contextmanager
def replacing(path: PathLike, *, private: bool = False) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place of `path` once it is complete and synced.

    It keeps the old file's mode, unless it is `private` and the old file was world-readable.
    """
    target = Path(path)
    if target.exists() and not target.is_file():  # A device or a pipe must not be renamed over.
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()  # Write through a symbolic link.
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        if private:
            make_private(draft)
        with draft.open("wb") as stream:
            if target.exists() and not (private and target.stat().st_mode & stat.S_IROTH):
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    except OSError as error:  # Name the file that the user knows, not the draft.
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from error
    finally:
        draft.unlink(missing_ok=True)
