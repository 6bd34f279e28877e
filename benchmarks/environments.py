"""The peers' own environments, made on first use in `.peers/`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / ".peers"

_FROM_PYPI = {
    "python": [
        "cmfrec",
        "implicit",
        "irspack",
        "mabwiser",
        "myfm",
        "prince",
        "ranx",
        "scikit-learn",
        "scikit-surprise",
        "setuptools<80",
        "similaripy",
    ],
    "imputers": ["miceforest", "scikit-learn"],
    "lenskit": ["lenskit"],
    "rectools": ["rectools[torch]", "torch==2.13.0"],
}
_FROM_CONDA_FORGE = {
    "r": ["r-softimpute", "r-irlba", "r-jsonlite"],
    "r-factominer": ["r-factominer", "r-jsonlite"],
    "r-pma": ["r-pma", "r-jsonlite"],
}


class MissingInputError(Exception):
    """A job's data set or peer cannot be had here."""


def interpreter(name: str | None) -> Path:
    """Return the Python or Rscript of an environment. None is lacunar's own."""
    if name is None:
        return Path(sys.executable)
    folder = FOLDER / name
    program = folder / "bin" / ("python" if name in _FROM_PYPI else "Rscript")
    if not program.exists():
        print(f"Installing the peers in {folder.relative_to(ROOT)}.", flush=True)
        try:
            for command in _installation(name, folder):
                subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            shutil.rmtree(folder, ignore_errors=True)
            raise MissingInputError(f"the environment {name} did not install: {error}") from error
    return program


def _installation(name: str, folder: Path) -> list[list[str | Path]]:
    if name in _FROM_CONDA_FORGE:
        create = ["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge"]
        return [[*create, *_FROM_CONDA_FORGE[name]]]
    # LensKit needs a newer Python than lacunar does.
    python = os.getenv("LENSKIT_PYTHON", "python3.13") if name == "lenskit" else sys.executable
    install = [folder / "bin" / "python", "-m", "pip", "install", "-q", *_FROM_PYPI[name]]
    return [[python, "-m", "venv", folder], install]
