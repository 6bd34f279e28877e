"""What texts from the web hold beside their words: addresses, tags and entities."""

import html
import re

import pyarrow as pa
import pyarrow.compute as pc

# An address ends at a space, a quote or a dash, or where a script with no spaces resumes.
_REST = r"[^\s\pZ<>\"\x{2013}-\x{201f}\x{3000}-\x{30ff}\x{ff00}-\x{ffef}\p{Han}\p{Thai}]*"
_HOST = r"(?:[\w-]+\.)+"
_ADDRESS = "|".join(
    [
        rf"(?i:(?:https?|ftp):/|https?:?(?:…|\.\.\.)|\bwww\.|mailto:){_REST}",
        rf"[\w.+-]*\w@{_HOST}[A-Za-z]{{2,}}",
        rf"{_HOST}(?:com|org|net|edu|gov|info|[a-z]{{2}})/{_REST}",
    ]
)
_ATTRIBUTE = r"""\s+[\w:-]+=(?:"[^"<>]*"|'[^'<>]*'|[^\s<>]+)"""
_TAG = rf"(?:<|&lt;)/?[A-Za-z][A-Za-z0-9]*(?:{_ATTRIBUTE})*\s*/?(?:>|&gt;)"
_DOMAIN = r"\b\.(?:com|org|net|edu|gov|co\.uk)\b"  # "Amazon.com" is the word "amazon".
# `html.unescape` by itself would also find an entity in "cut&copy".
_ENTITY = re.compile(r"&(?:amp;)*(#?\w{1,32};|(?:amp|lt|gt|quot|nbsp)\b)")


def without_markup(texts: pa.Array) -> pa.Array:
    """Return the texts with a space for each HTML tag, and each web or mail address."""
    return pc.replace_substring_regex(texts, f"{_TAG}|{_ADDRESS}|{_DOMAIN}", " ")


def unescaped(text: str) -> str:
    """Replace HTML's entities by their characters, even if they were escaped twice.

    >>> unescaped("caf&eacute; &amp;amp; bar&#39;s")
    "café & bar's"
    """
    return _ENTITY.sub(lambda found: html.unescape(f"&{found[1]}"), text) if "&" in text else text
