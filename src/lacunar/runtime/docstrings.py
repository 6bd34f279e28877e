"""Completing what `help()` shows: inherited parameters, and signatures without internal types."""

import inspect
import re
from dataclasses import InitVar
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from lacunar.runtime.parameters import alternatives

T = TypeVar("T")


def documented(cls: type[T]) -> type[T]:
    """Give a class its bases' Parameters and Attributes, and a readable signature.

    The nearest class that describes a name wins. Annotations, which checks read, are unchanged.
    """
    target: Any = cls
    signature = readable_signature(target.__init__)
    if "_own_sections" not in vars(cls):  # `dataclass` writes a signature in place of no docstring.
        doc = cls.__doc__ or ""
        target._own_sections = sections("" if doc.startswith(f"{cls.__name__}(*") else doc)
    family = [vars(base).get("_own_sections") or sections(base.__doc__) for base in cls.__mro__]
    merged = {"": "", "Parameters": "", "Attributes": ""} | family[0]
    for title in "Attributes", "Parameters":
        merged[title], order = "", list[str]()
        for names, text in (entry for doc in family for entry in entries(doc.get(title, ""))):
            names = [n for n in names if title == "Attributes" or n in signature.parameters]
            if new := [name for name in names if name not in order]:
                merged[title] += f"{', '.join(new)}\n{text}"
                order += new
    parts = (f"{t}\n{'-' * len(t)}\n{text}".strip() for t, text in merged.items() if text)
    cls.__doc__ = "\n\n".join(parts) or None
    if "__init__" in vars(cls):  # Keywords follow the docstring, so the model's own come first.
        place = {name: k for k, name in enumerate(order)}
        parameters = sorted(
            signature.parameters.values(),
            key=lambda p: (p.kind, place.get(p.name, -1) if p.kind == p.KEYWORD_ONLY else 0),
        )
        target.__init__.__signature__ = inspect.Signature(parameters)
    return cls


def sections(doc: str | None) -> dict[str, str]:
    """Split a NumPy docstring by its headings. The opening text has the heading ""."""
    parts = ["", *re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(doc or ""), flags=re.M)]
    return dict(zip(parts[::2], parts[1::2], strict=True))


def entries(section: str) -> list[tuple[list[str], str]]:
    """Return the names and the indented text of each entry in a section such as Parameters."""
    found = re.findall(r"^([\w*][\w*, ]*).*\n((?:\n* .*\n)+)", f"{section}\n", re.M)
    return [(re.findall(r"\w+", names), text) for names, text in found]


def readable_signature(function: Any) -> inspect.Signature:
    """Return a signature that prints as `penalty: float | 'auto' = 'auto'`."""
    signature = inspect.signature(function)

    def plain(hint: Any) -> Any:
        return hint if hint is signature.empty else _Unquoted(_spell(hint))

    parameters = [p.replace(annotation=plain(p.annotation)) for p in signature.parameters.values()]
    return inspect.Signature(parameters, return_annotation=plain(signature.return_annotation))


class _Unquoted(str):
    def __repr__(self) -> str:
        return self[:]


def _spell(hint: Any) -> str:
    hint = hint.type if isinstance(hint, InitVar) else hint
    origin, arguments = get_origin(hint), get_args(hint)
    if len(members := alternatives(hint)) > 1:
        return " | ".join(dict.fromkeys(map(_spell, members)))
    if origin is Annotated:
        return _spell(arguments[0])
    if origin is Literal:
        return " | ".join(map(repr, arguments))
    if isinstance(hint, list):  # The arguments of a Callable.
        return f"[{', '.join(map(_spell, hint))}]"
    name = getattr(hint, "__forward_arg__", None) or getattr(hint, "__name__", str(hint))
    name = {"NoneType": "None", "Ellipsis": "..."}.get(name, name)
    return f"{name}{_spell(list(arguments))}" if arguments and name != "ndarray" else name
