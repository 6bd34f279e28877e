"""Fill in the site's three generated pages, so that none can drift from its source."""

import inspect
import re
from functools import cached_property
from pathlib import Path

import lacunar
from lacunar import spark
from lacunar.cli.app import app
from lacunar.estimator.base import Estimator
from lacunar.estimator.scorer import Scorer
from lacunar.runtime.docstrings import entries, readable_signature, sections


def on_page_markdown(markdown, page, **_):
    match page.file.src_uri:
        case "index.md":
            readme = (Path(__file__).parent.parent / "README.md").read_text()
            return re.sub(r"\[([^]]*)\]\([A-Z]+(\.md)?\)", r"\1", readme.replace("](docs/", "]("))
        case "api.md":
            return "\n\n".join([markdown, *_api()])
        case "commands.md":
            reference = app.generate_docs(heading_level=1)
            return f"{markdown}\n\n{reference.partition(chr(10))[2]}"
    return markdown


def _api():
    """Yield the API page from the live objects, so that it says what `help()` says."""
    public = {name: getattr(lacunar, name) for name in sorted(lacunar.__all__, key=str.lower)}
    public |= {f"spark.{name}": getattr(spark, name) for name in spark.__all__}
    public |= {"Estimator": Estimator, "Scorer": Scorer}
    for name, value in public.items():
        yield from _describe("##", name, value)
        if inspect.isclass(value):
            yield from _members(value, public.values())


def _members(cls, on_page):
    """Link to the public members of bases that have their own section, and describe the rest."""
    # The methods of `Scorer` take positions, and few users need them. They appear there alone.
    seen = set(vars(Scorer)) if Scorer in cls.__mro__[1:] else set()
    described = []
    for base in cls.__mro__:
        names = [n for n, member in vars(base).items() if _is_shown(n, member) and n not in seen]
        seen.update(vars(base))
        if not names or not base.__module__.startswith("lacunar."):
            continue
        if base is cls or base not in on_page:
            described += names
        else:
            links = ", ".join(f"[`{name}`](#{base.__name__}.{name})" for name in names)
            yield f"**From [`{base.__name__}`](#{base.__name__}):** {links}."
    for name in sorted(described):
        yield from _describe("###", f"{cls.__name__}.{name}", getattr(cls, name))


def _is_shown(name, member):
    is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
    return not name.startswith("_") and (
        is_method or isinstance(member, property | cached_property)
    )


def _describe(level, name, value):
    yield f"{level} `{name}` {{ #{name} }}"
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    if is_error:
        yield f"Derives from {', '.join(f'`{base.__name__}`' for base in value.__bases__)}."
    elif callable(value):
        yield f"```python\n{_call(name.rpartition('.')[2], value)}\n```"
    for title, text in sections(inspect.getdoc(value)).items():
        if title:
            yield f"**{title}**"
        if title in ("Parameters", "Attributes", "Returns", "Raises") and entries(text):
            for names, meaning in entries(text):
                yield f"{', '.join(f'`{name}`' for name in names)}\n:{meaning[1:]}"
        else:
            yield re.sub(r"^>>> .*(\n.+)*", r"```pycon\n\g<0>\n```", text, flags=re.MULTILINE)


def _call(name, function):
    """Write a signature on one line or, if that is too long, with a line for each parameter."""
    signature = readable_signature(function)
    shown = [p for p in signature.parameters.values() if p.name != "self"]
    words = [str(p) for p in shown]
    keywords = [k for k, p in enumerate(shown) if p.kind == p.KEYWORD_ONLY]
    if keywords and not any(p.kind == p.VAR_POSITIONAL for p in shown):
        words.insert(keywords[0], "*")
    has_result = not inspect.isclass(function) and signature.return_annotation != signature.empty
    result = f" -> {signature.return_annotation}" if has_result else ""
    line = f"{name}({', '.join(words)}){result}"
    lines = [f"{name}(", *(f"    {word}," for word in words), f"){result}"]
    return line if len(line) <= 80 else "\n".join(lines)
