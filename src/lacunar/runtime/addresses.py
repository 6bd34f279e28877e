"""Addresses such as postgresql://USER:PASSWORD@HOST/NAME, kept apart from their passwords."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote, unquote, unquote_to_bytes

from lacunar.runtime.errors import ParameterError

# A `Path` leaves one slash of the two.
_SCHEME = re.compile(r"""[\s'"]*(?:jdbc:)?([a-z][\w+.-]+):(?://|/(?=.*[:@=]))""", re.I | re.S)
# "host=db password=..." and USER:PASSWORD@HOST/NAME, which are refused without being quoted.
_OTHER_FORMS = re.compile(
    r"(?=\s*\w+( \w+)?\s*=.*[\s;]\w+\s*=).*\b(password|pwd|dbname)\s*="
    r"|[\w.-]{2,}:.+@[\w.:-]+/[\w-]+(\?|$)",
    re.I | re.S,
)
_HOST = r"(\[[^]]*\]|[^:,/?[]*)(:\d*)?"
_HOSTS = re.compile(f"{_HOST}(,{_HOST})*([/?;]|$)")
# How libpq's parameters start. Any other ? or & may be part of a password.
_PARAMETER = (
    "(?=(?:host|port|dbname|user|pass|pwd|ssl|options|connect|application|fallback|target|client|"
    r"channel|gss|krb|keepalives|tcp|service|require|replication|load|oauth|table)\w*=)"
)
_SECRET = re.compile("pass(?!file)|pwd|secret|token|scram", re.I)
_FORM = "postgresql://USER:PASSWORD@HOST:PORT/NAME"

_withheld: dict[str, tuple[str, ...]] = {}


class Address(NamedTuple):
    """The scheme, what follows it up to any ?, and the parameters, each as `key=value`."""

    scheme: str
    place: str
    parameters: tuple[str, ...]
    secrets: tuple[str, ...]

    def __repr__(self) -> str:
        return f"{self.scheme}://{self.place}?{'&'.join(self.parameters)}".removesuffix("?")


def address_of(text: object) -> Address | None:
    """Take an address apart, or return None for anything else.

    People leave @, / and ? in a password unescaped. A driver would then quote pieces of it as the
    host or the port, so it is cut out here and escaped.

    >>> address_of("postgresql://ann:p@ss/w?rd@db:5432/shop?sslmode=require")
    postgresql://ann@db:5432/shop?sslmode=require
    """
    if not isinstance(text, str):
        return None
    if not (start := _SCHEME.match(text)):
        if _OTHER_FORMS.match(text.strip("'\"")) and not os.path.exists(text):  # noqa: PTH110
            raise ParameterError(f"Give a database as an address, in the form {_FORM}.")
        return None
    scheme, rest = start[1].lower(), text[start.end() :]
    if scheme in ("file", "sqlite"):  # A path may hold any character.
        place, _, query = rest.partition("?")
        return Address(scheme, place, tuple(filter(None, query.split("&"))), ())
    head = re.split(f"[?&;]{_PARAMETER}", rest, flags=re.I)[0]
    head = head if "@" in head or _HOSTS.match(head) else rest
    login = head.rpartition("@")[0]
    user, colon, password = login.partition(":")
    place, query = (*re.split("[?&;]", rest[len(login) :].removeprefix("@"), maxsplit=1), "")[:2]
    if not _HOSTS.match(place) and (login or scheme.startswith("postgres")):
        raise ParameterError(f"An address has no valid host and port. Its form is {_FORM}.")
    parameters, secrets = [], [_escaped("password", password)] if colon else []
    while query:
        key, _, value = query.partition("=")
        is_secret = bool(_SECRET.search(unquote(key))) and "&" not in key
        pieces = re.split(f"&{_PARAMETER}" if is_secret else "[&;]", query, maxsplit=1, flags=re.I)
        if is_secret:
            secrets.append(_escaped(key.lower(), value[: len(pieces[0]) - len(key) - 1]))
        elif pieces[0]:
            parameters.append(pieces[0])
        query = "".join(pieces[1:])
    place = f"{quote(user, '%')}@{place}" if user else place
    address = Address(scheme, place, tuple(parameters), tuple(secrets))
    return address._replace(secrets=address.secrets or _withheld.get(str(address), ()))


def without_password(text: str) -> str:
    """Return a source's name as it may be shown."""
    address = address_of(text)
    return str(address) if address and address.secrets else text


@contextmanager
def withholding_passwords(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Yield a command's arguments without passwords, which only `address_of` then gives back.

    So no message, title or command that quotes an argument can hold one.
    """

    def cleaned(argument: str) -> str:
        value = re.sub(r"^(--[\w-]+=|-[a-z]=?)", "", argument)
        is_link = value.lower().startswith(("http:", "https:"))  # It may be an item's id.
        if is_link or not (address := address_of(value)) or not address.secrets:
            return argument
        _withheld[str(address)] = address.secrets
        return argument.removesuffix(value) + str(address)

    try:
        yield list(map(cleaned, arguments))
    finally:
        _withheld.clear()


def _escaped(key: str, value: str) -> str:
    return f"{key}={quote(unquote_to_bytes(value), '')}".replace("%00", "%2500")
