"""Reading a report as its reader would, in Chromium."""

import base64
import html
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}
DESK = {"viewport": {"width": 1280, "height": 1000}}

# The size on screen of each piece of the page's own text, inline SVG included.
_SIZES = """() => [...document.querySelectorAll("body *")]
    .filter((e) => e.checkVisibility() && [...e.childNodes].some((n) => n.data?.trim()))
    .map((e) => parseFloat(getComputedStyle(e).fontSize) * (e.ownerSVGElement?.getScreenCTM().a ?? 1))
"""  # noqa: E501
_IMAGES = """() => [...document.images].filter((image) => image.checkVisibility())
    .map((image) => [image.currentSrc, image.clientWidth])"""
_CUT_OFF = """() => [document.documentElement, ...document.querySelectorAll(".scroller")]
    .filter((e) => e.scrollWidth > Math.min(e.clientWidth, 390)).map((e) => e.innerText)"""


@contextmanager
def opened(browser, path, **device):
    """Open a report. Afterwards: it fetched nothing, logged no error, and ran no label."""
    address, faults = Path(path).absolute().as_uri(), []
    page = browser.new_page(offline=True, **device or DESK)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda r: r.url.startswith(("data:", address)) or faults.append(r.url))
    page.set_default_timeout(20_000)
    try:
        page.goto(address)
        yield page
        assert (faults, page.evaluate("window.hit")) == ([], None)
    finally:
        page.close()


def printed(page, folder, **paper):
    """Print a page to PDF, and return the text of each sheet."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on the PATH")
    page.pdf(path=folder / "page.pdf", **paper)
    words = ["pdftotext", "-raw", folder / "page.pdf", "-"]
    return subprocess.check_output(words, text=True).split("\f")[:-1]


def smallest_text(page):
    """Return the size in pixels of the smallest text on screen, also inside pictures."""
    sizes = page.evaluate(_SIZES)
    for address, width in page.evaluate(_IMAGES):
        picture = base64.b64decode(address.partition(",")[2]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', picture)[1])
        own = re.findall(r"font(?:-size)?: (?:\d+ )?([\d.]+)px", picture)
        assert own
        sizes += [scale * float(size) for size in own]
    return min(sizes)


def assert_reads_on_a_phone(browser, path):
    """At 390 pixels no text is under 10, and nothing is cut off."""
    with opened(browser, path, **PHONE) as page:
        assert smallest_text(page) >= 10
        assert page.evaluate(_CUT_OFF) == []


def client_text(path):
    """Return the words of a report, up to its appendix."""
    body = Path(path).read_text("utf-8").partition("<body>")[2].partition('<section id="appendix"')
    return html.unescape(re.sub(r"(?s)<script.*?</script>|<[^>]*>", " ", body[0]))
