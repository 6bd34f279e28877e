"""From any data to its map: the choice of an analysis, as `lacunar ca` makes it."""

from typing import Any, Literal

from lacunar.analysis.base import SIDES
from lacunar.analysis.ca.base import CorrespondenceAnalysis
from lacunar.analysis.ca.simple import CA
from lacunar.analysis.sparse.sparse_ca import SparseCA
from lacunar.analysis.survey.mca import MCA
from lacunar.analysis.survey.sparse_mca import SparseMCA
from lacunar.data.notes import option
from lacunar.io.content import READING_OPTIONS, Content, read_content
from lacunar.runtime.errors import ParameterError, suggestion
from lacunar.runtime.parameters import Count, check_value, parameters_of

Sparse = Literal["both", "columns", "rows"]

_OF_COUNTS = {*parameters_of(CA), *parameters_of(SparseCA)}
_OF_SURVEYS = {*parameters_of(MCA), *parameters_of(SparseMCA)}
_OF_PLAIN = {*parameters_of(CA), *parameters_of(MCA)}


def analyse(
    source: Any,
    *,
    content: Content | None = None,
    sparse: Sparse | None = None,
    n_nonzero: int | None = None,
    **options: Any,
) -> CorrespondenceAnalysis:
    """Map a table of counts, texts or a survey, and return the fitted analysis.

    Counts and texts get `CA` or `SparseCA`, with `robust="auto"`. A survey gets `MCA` or
    `SparseMCA`, with "auto" for `variables` and `passive_categories`. The result's `summary` says
    what was decided.

    Parameters
    ----------
    source
        Anything that `lacunar.read` or `lacunar.read_texts` takes.
    content
        What it holds. By default the other options tell, or else its fields.
    sparse
        Make each axis of a few columns, a few rows, or both. In a survey, of a few questions.
    n_nonzero
        How many of them to keep on each axis. By default a search chooses. Without `sparse`, it
        applies to the columns.
    options
        Parameters of the analysis, and options of `lacunar.read` and `lacunar.read_texts`.

    Examples
    --------
    >>> analyse("example:colours", n_nonzero=3).n_nonzero_columns_.tolist()
    [3, 3]
    >>> answers = {"pet": ["cat", "dog"] * 4, "home": ["flat", "flat", "flat", "farm"] * 2}
    >>> analyse(answers, content="survey").eigenvalues_.round(3)
    array([0.789, 0.211])
    """
    check_value("content", content, Content | None)
    check_value("sparse", sparse, Sparse | None)
    check_value("n_nonzero", n_nonzero, Count | None)
    reading = {name: options.pop(name) for name in READING_OPTIONS & options.keys()}
    for name in sorted(options.keys() - _OF_COUNTS - _OF_SURVEYS):
        close = suggestion(name, {*READING_OPTIONS, *_OF_COUNTS, *_OF_SURVEYS})
        raise ParameterError(f"No analysis or reader has an option {name!r}.{close}")
    if content is None and options.keys() - _OF_COUNTS:
        content = "survey"
    has_corner = all(len(options.get(f"supplementary_{side}", ())) for side in SIDES)
    # Check the options before any long reading.
    with _model(content or "counts", sparse, n_nonzero, options).working():
        content, data = read_content(source, content, has_corner, **reading)
    return _model(content, sparse, n_nonzero, options).fit(data)


def _model(
    content: Content, sparse: Sparse | None, n_nonzero: int | None, given: dict[str, Any]
) -> CorrespondenceAnalysis:
    """Return the analysis, checked but not fitted."""
    is_sparse = bool(sparse or n_nonzero or given.keys() - _OF_PLAIN)
    usual: dict[str, Any]
    model: CorrespondenceAnalysis
    if content == "survey":
        if sparse == "rows":
            raise ParameterError(
                f"A survey's axes keep whole questions: {option('sparse', 'columns')}."
            )
        model = SparseMCA() if is_sparse else MCA()
        usual = {"variables": "auto", "passive_categories": "auto"}
        usual |= {"n_nonzero_variables": n_nonzero} if n_nonzero else {}
    else:
        model, usual = SparseCA() if is_sparse else CA(), {"robust": "auto"}
        usual |= {"nouns": ("texts", "words")} if content == "texts" else {}
        if is_sparse:
            limits_rows = given.keys() & {"n_nonzero_rows", "row_bound"}
            usual["sparse"] = sparse = sparse or ("both" if limits_rows else "columns")
            sides = ("rows", "columns") if sparse == "both" else (sparse,)
            usual |= {f"n_nonzero_{side}": n_nonzero for side in sides}
    for name in sorted(given.keys() - model.get_params().keys()):
        advice = (
            f" To cross two of its fields, name them with {option('row')} and {option('column')}."
        )
        is_for_tables = content == "survey" and name in _OF_COUNTS
        raise ParameterError(
            f"{option(name)} does not apply to the {type(model).__name__} of "
            f"{'a survey' if content == 'survey' else content}.{advice * is_for_tables}"
        )
    model.set_params(**usual | given).check_params()
    return model
