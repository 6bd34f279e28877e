"""The shape of the code: documented parameters, imports and folders.

Each check is a function that lists faults. One test gives it the package, and another a fault.
"""

import ast
import inspect
import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from typing import Annotated, Literal

import pytest

import lacunar
from lacunar.runtime.docstrings import entries, sections

TESTS = Path(__file__).parent
SOURCE = TESTS.parent / "src" / "lacunar"

MOST_FILES = 20
UNMIRRORED = {"formats", "fuzz", "reference"}
IMPORTERS = re.compile(r"(import_(module|extra)|__import__|resolve_name|run_module|^lazy\w*\.\w+)$")
BY_NAME = {
    "__init__.py": "the lazy exports",
    "estimator/persistence/registry.py": "finds a model among the lazy exports",
    "spark/shipping.py": "pickles kernels by name",
}


def public(name):
    if name.startswith("spark."):
        pytest.importorskip("pyspark")
        return getattr(lacunar.spark, name.removeprefix("spark."))
    return getattr(lacunar, name)


NAMES = [*lacunar.__all__, "spark.read", "spark.recommend", "spark.start"]


def signature_of(value):
    is_error = inspect.isclass(value) and issubclass(value, BaseException)
    return inspect.Signature() if is_error else inspect.signature(value)


def undocumented(value):
    """List the public parameters that have no entry, with some text, under Parameters."""
    found = entries(sections(value.__doc__).get("Parameters", ""))
    described = {name for names, _ in found for name in names}
    return [n for n in signature_of(value).parameters if n not in described and n[0] != "_"]


def unreadable(value):
    """List the parameters whose type prints with its checks, or with NumPy's inner types."""
    noise = re.compile(r"Annotated\[|Range\(|InitVar|numpy\.dtype")
    return [n for n, p in signature_of(value).parameters.items() if noise.search(str(p))]


def modules(source):
    """Return each file by its dotted name."""
    paths = {path.relative_to(source.parent).with_suffix(""): path for path in source.rglob("*.py")}
    return {".".join(name.parts).removesuffix(".__init__"): path for name, path in paths.items()}


def nodes(path):
    return ast.walk(ast.parse(path.read_bytes(), path))


def import_cycle(source):
    """Return files that import each other in a circle, wherever in them the imports stand."""
    files = modules(source)
    graph = {name: set() for name in files}
    for name, path in files.items():
        package = name if path.stem == "__init__" else name.rpartition(".")[0]
        for node in nodes(path):
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                wanted = (f"{origin}.{alias.name}" for alias in node.names)
                graph[name].update(module if module in files else origin for module in wanted)
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def imports_by_string(source):
    """List the places that pass one of our modules' names, or an unknown name, to an importer.

    A plain variable may go only to and through `import_extra`, which loads other packages.
    """
    faults = []
    for path in modules(source).values():
        file = path.relative_to(source).as_posix()
        for node in nodes(path):
            if file in BY_NAME or not isinstance(node, ast.Call):
                continue
            if not IMPORTERS.search(ast.unparse(node.func)):
                continue
            name = node.args[0] if node.args else node.keywords[0].value
            if isinstance(name, ast.Constant):
                is_fault = name.value.partition(".")[0] in (source.name, "")
            else:
                is_extra = file == "runtime/extras.py" or "import_extra" in ast.unparse(node.func)
                is_fault = not (is_extra and isinstance(name, ast.Name))
            if is_fault:
                faults.append(f"{file}: {ast.unparse(node)}")
    return faults


def crowded(source):
    counts = Counter(path.parent.relative_to(source).as_posix() for path in source.rglob("*.py"))
    return {folder: count for folder, count in counts.items() if count > MOST_FILES}


def unmirrored(tests, source):
    folders = {path.parent.relative_to(tests) for path in tests.rglob("*.py")}
    strays = (folder for folder in folders if not any((source / folder).glob("*.py")))
    return sorted(folder.as_posix() for folder in strays if folder.parts[0] not in UNMIRRORED)


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_is_documented(name):
    assert undocumented(public(name)) == []


@pytest.mark.parametrize("name", NAMES)
def test_signatures_are_readable(name):
    assert unreadable(public(name)) == []


def test_no_files_import_each_other_in_a_circle():
    assert import_cycle(SOURCE) == []


def test_no_import_is_hidden_in_a_string():
    assert imports_by_string(SOURCE) == []


def test_no_folder_is_crowded():
    assert crowded(SOURCE) == {}


def test_the_tests_mirror_the_source():
    assert unmirrored(TESTS, SOURCE) == []


# Each check can fail.


@pytest.fixture
def package(tmp_path):
    def write(files):
        for name, text in files.items():
            (path := tmp_path / "lacunar" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return tmp_path / "lacunar"

    return write


def test_an_undocumented_parameter_is_found():
    def function(a, b, bare, mentioned, **options):
        """Do something with `mentioned`.

        Parameters
        ----------
        bare
        a, b
            Not `mentioned`.
        """

    assert undocumented(function) == ["bare", "mentioned", "options"]


def test_an_unreadable_signature_is_found():
    def function(a: Annotated[int, "check"] | None, b: Literal["x"]): ...

    assert unreadable(function) == ["a"]


@pytest.mark.parametrize(
    "closing",
    [
        "import lacunar.a",
        "from lacunar import a",
        "from ..a import x",
        "def f():\n    from lacunar.a import x",
        "if TYPE_CHECKING:\n    from lacunar.a import x",
    ],
)
def test_a_cycle_is_found(package, closing):
    files = {"a.py": "from lacunar.b import y", "b/__init__.py": "from .c import y", "b/c.py": ""}
    assert import_cycle(package(files)) == []

    cycle = import_cycle(package({"b/c.py": closing}))
    assert set(cycle) == {"lacunar.a", "lacunar.b", "lacunar.b.c"}


@pytest.mark.parametrize(
    "call",
    [
        "import_module('lacunar.report.plots')",
        "importlib.import_module(f'lacunar.report.{name}')",
        "import_module(name='.plots', package=__package__)",
        "import_extra('lacunar.spark', extra='spark')",
        "__import__(name)",
        "lazy_loader.load('lacunar.report')",
    ],
)
def test_an_import_by_string_is_found(package, call):
    source = package({"a.py": call, "b.py": "import_module('polars'), json.load(stream)"})

    assert imports_by_string(source) == [f"a.py: {call}"]


def test_a_crowded_folder_is_found(package):
    files = {f"{name}/f{k}.py": "" for name, n in [("full", 20), ("over", 21)] for k in range(n)}

    assert crowded(package(files)) == {"over": 21}


def test_a_stray_test_folder_is_found(package):
    files = ["src/a.py", "src/io/a.py", "tests/t.py", "tests/io/t.py", "tests/io/old/t.py"]
    root = package(dict.fromkeys([*files, "tests/fuzz/t.py"], ""))

    assert unmirrored(root / "tests", root / "src") == ["io/old"]
