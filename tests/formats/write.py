"""Add a file of each class that the current format's folder lacks, with its answers."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import stored

from lacunar.estimator.persistence.model_file import FORMAT_VERSION

if __name__ == "__main__":
    (folder := Path(__file__).parent / str(FORMAT_VERSION)).mkdir(exist_ok=True)
    for name in stored.NAMES:
        if not (path := folder / f"{name}.lacunar").exists():
            (model := stored.make(name)).save(path)
            labels, numbers = stored.answers(model)
            path.with_suffix(".json").write_text(
                json.dumps([labels, list(map(float, numbers))]) + "\n"
            )
