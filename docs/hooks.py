"""Fill in the site's three generated pages, so that none can drift from its source."""

import re
from pathlib import Path

import lacunar
from lacunar.cli.app import app

_BASES = [
    "lacunar.estimator.base.Estimator",
    "lacunar.estimator.recommender.Recommender",
    "lacunar.models.knn.neighbourhood.Neighbourhood",
]
_SPARK = [
    "lacunar.spark.session.start",
    "lacunar.spark.reading.read",
    "lacunar.spark.batch_lists.recommend",
]


def on_page_markdown(markdown, page, **_):
    match page.file.src_uri:
        case "index.md":
            readme = (Path(__file__).parent.parent / "README.md").read_text()
            return re.sub(r"\[([^]]*)\]\([A-Z]+(\.md)?\)", r"\1", readme.replace("](docs/", "]("))
        case "api.md":
            public = (getattr(lacunar, name) for name in lacunar.__all__)
            paths = [f"{value.__module__}.{value.__name__}" for value in public]
            return "\n\n".join([markdown, *(f"::: {path}" for path in _BASES + paths + _SPARK)])
        case "commands.md":
            reference = app.generate_docs(heading_level=1)
            return f"{markdown}\n\n{reference.partition(chr(10))[2]}"
    return markdown
