"""How a command gets its model: from a file, or by fitting one."""

import ast
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from lacunar.cli.output import note
from lacunar.cli.reading import ReadOptions, roles_line
from lacunar.data.notes import changes
from lacunar.runtime.errors import ParameterError, counted, listed
from lacunar.runtime.progress import showing_progress

if TYPE_CHECKING:
    from lacunar.data.attributes import Attributes
    from lacunar.data.table import Table
    from lacunar.estimator.recommender import Recommender

Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(allow_leading_hyphen=True, show_default=False)]

_WORDS = {"true": True, "false": False, "none": None, "null": None}

_COMPILING = "Compiling steps that have not run here before. Later runs reuse them."


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """What any command that fits something takes.

    Parameters
    ----------
    set
        NAME=VALUE: set a parameter of the model. Repeat it for more.
    threads
        How many cores to use. By default, all.
    quiet
        Show no notes or progress bars. Warnings and errors still appear.
    """

    set: Repeated = ()
    threads: int | None = None
    quiet: Annotated[Flag, Parameter(alias="-q")] = False

    def parameters(self) -> dict[str, Any]:
        """Return what --set gave, by name."""
        return dict(map(_parse_setting, self.set))

    def tell(self, *lines: str) -> None:
        """Show notes, unless asked to be quiet."""
        if not self.quiet:
            note(*lines)

    def tell_of(self, table: "Table", noun: str | None = None) -> None:
        """Say what was read, merged and dropped. `describe` has the reader's decisions too."""
        size = f"{table.shape[0]:,} x {table.shape[1]:,}"
        self.tell(f"Read {table.n_cells:,} {noun or table.kind} in a table of {size}.")
        self.tell(*filter(None, [roles_line(table)]), *changes(table.notes))

    def tell_summary(self, model: Any) -> None:
        """Show a fitted model's summary, without the caveats that it has given as warnings."""
        if hasattr(type(model), "summary"):
            warned = getattr(model, "caveats", ())
            self.tell(*[line for line in model.summary().splitlines() if line not in warned])

    @contextmanager
    def working(self) -> Iterator[None]:
        """Run a block on the chosen threads, with progress bars and word of any compiling."""
        from lacunar.compute.kernel import announcing_compilation
        from lacunar.runtime.parameters import Count, check_value
        from lacunar.runtime.threads import using_threads

        check_value("--threads", self.threads, Count | None)
        with (
            announcing_compilation(lambda: self.tell(_COMPILING)),
            using_threads(self.threads),
            showing_progress(not self.quiet and sys.stderr.isatty()),
        ):
            yield


@Parameter(name="*", group="Model")
@dataclass(frozen=True, kw_only=True)
class ModelOptions(RunOptions):
    """Which recommender a command fits.

    Parameters
    ----------
    model
        The model to fit, such as ease, implicit-als, soft-impute or item-knn. By default, auto
        chooses on held-out cells.
    horizon
        What lists should predict: what users take within a duration such as 28d, their next item
        or basket (next), or none to ignore time. By default, auto follows the data.
    items
        A product file: the items' ids, and attributes such as category or in_stock for --where,
        --max-per and --show. A model file keeps them.
    """

    model: str | None = None
    horizon: str | None = None
    items: str | None = None

    def configured(self, model: "Recommender") -> "Recommender":
        """Return `model` with what --set and --horizon gave."""
        settings = self.parameters()
        if self.horizon is not None:
            if "horizon" not in (known := model.get_params()):
                fading = ", or let old lines fade with --set half_life=7d" * ("half_life" in known)
                raise ParameterError(
                    f"--horizon cannot apply to {type(model).__name__}, which has none. "
                    f"Use --model auto, or leave --horizon out{fading}."
                )
            settings["horizon"] = parse_value(self.horizon)
        model.set_params(**settings).check_params()
        return model

    def fit(self, data: str, reading: ReadOptions, goal: str = "both") -> "Recommender":
        """Read `data` and fit the chosen model to it. `Auto` races only for the `goal`."""
        model = self._chosen(goal)
        table = reading.read(data, model.expected_kind())
        self.tell_of(table)
        attributes = self.attributes_for(table)  # Before the fit, in case the file is wrong.
        with self._compiling_ahead(model, table):
            model.fit(table)
        self.tell(*model.table_.notes[len(table.notes) :], *model.summary().splitlines())
        return model if attributes is None else model.set_items(attributes)

    def _compiling_ahead(
        self, model: "Recommender", table: "Table"
    ) -> AbstractContextManager[None]:
        from lacunar.cli.compiling import compiling_ahead
        from lacunar.runtime.threads import available_cores

        has_spare_core = (self.threads or available_cores()) > 1
        return compiling_ahead(table) if has_spare_core and model.mixes_models else nullcontext()

    def attributes_for(self, table: "Table") -> "Attributes | None":
        """Read --items, if it was given."""
        if self.items is None:
            return None
        from lacunar.io.attributes import read_attributes

        attributes = read_attributes(self.items, table)
        how_many = counted(len(attributes.items), "item")
        self.tell(f"Read the attributes of {how_many}: {listed(attributes.names, 12)}.")
        return attributes

    def described(self, model: "Recommender", reading: ReadOptions) -> "Recommender":
        """Return a fitted model with what --titles and --items gave."""
        if reading.titles is not None:
            model.set_titles(reading.titles)
        return model if self.items is None else model.set_items(self.attributes_for(model.table_))

    def obtain(self, source: str, reading: ReadOptions, goal: str = "both") -> "Recommender":
        """Load `source` if it is a model file. Otherwise fit a model to it."""
        from lacunar.estimator.persistence.model_file import is_model_file, load
        from lacunar.estimator.recommender import Recommender

        if not is_model_file(source):
            return self.fit(source, reading, goal)
        if self.model or self.set or self.horizon:
            raise ParameterError(
                f"{source} is already fitted, so --model, --set and --horizon cannot apply. "
                "Give the data instead, to fit again."
            )
        model = load(source)
        if not isinstance(model, Recommender):
            raise ParameterError(f"{source} holds a {type(model).__name__}, not a recommender.")
        return self.described(model, reading)

    def _chosen(self, goal: str = "both") -> "Recommender":
        from lacunar.estimator.persistence.registry import find_class
        from lacunar.estimator.recommender import Recommender

        model = find_class(self.model or "auto", Recommender)()
        needs = {"goal": goal} if "goal" in model.get_params() else {}
        return self.configured(model.set_params(**needs))


def _parse_setting(setting: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in setting.partition("="))
    if not equals:
        raise ParameterError(f"--set takes NAME=VALUE, such as penalty=10, not {setting!r}.")
    return name.replace("-", "_"), parse_value(text)


def parse_value(text: str) -> Any:
    """Return a number, a list, true, false or none as such, and anything else as text."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return _WORDS.get(text.lower(), text)
