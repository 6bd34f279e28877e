"""The commands that take users out of a model, and its vectors to another system."""

from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from lacunar.cli.modelling import Flag, ModelOptions, Repeated, RunOptions
from lacunar.cli.reading import ReadOptions
from lacunar.cli.recommending import Source
from lacunar.cli.table_output import TableOutputOptions
from lacunar.runtime.errors import ParameterError, counted, listed, warn

if TYPE_CHECKING:
    from lacunar.estimator.recommender import Recommender


def embed(
    source: Source,
    side: Literal["items", "users"] = "items",
    /,
    *,
    n_components: int | None = None,
    modelling: ModelOptions = ModelOptions(),
    reading: ReadOptions = ReadOptions(),
    writing: TableOutputOptions = TableOutputOptions(),
) -> None:
    """Write a vector for each item or user. Their dot products rank as the lists do.

    Parameters
    ----------
    side
        Whose vectors to write. Take both from the same model file.
    n_components
        The number of factors, where the vectors imitate a mix of models. By default, 128.
    """
    writing.check(source, reading, modelling.items)
    with modelling.working():
        model = modelling.obtain(source, reading, "lists")
        vectors = model.embeddings(side, n_components=n_components)
    if (agreement := vectors.attrs["agreement"]) < 1:
        modelling.tell(
            f"The vectors imitate a mix of models, and keep {agreement:.0%} of its top tens."
        )
    writing.write(vectors.reset_index())


def forget(
    *files: Path,
    user: Repeated = (),
    user_file: Path | None = None,
    quiet: Annotated[Flag, Parameter(alias="-q")] = False,
) -> None:
    """Erase users from model files and from servers' logs, in place.

    What they added to the items' weights stays until the next fit. Erase them from your data too.

    Parameters
    ----------
    files
        Model files and logs. The log beside a model, NAME.events.db, need not be named.
    user
        A user's id. Repeat it for more.
    user_file
        A file of ids, one a line.
    quiet
        Show no notes. Warnings and errors still appear.
    """
    from lacunar.io.pairs import read_labels
    from lacunar.online.log.forgetting import forget_in_log

    users = list(dict.fromkeys([*user, *(read_labels(user_file) if user_file else ())]))
    if not files or not users:
        raise ParameterError("Name the files and the users: lacunar forget MODEL --user ID.")
    tell, (models, logs) = RunOptions(quiet=quiet).tell, _models_and_logs(files)
    is_found = False
    for log, own in logs.items():
        erased = forget_in_log(log, users, next(iter(own), None))
        for model in own[1:]:  # Each must note how much of the log it includes.
            forget_in_log(log, users, model)
        is_found |= any(erased)
        counts = counted(erased.events, "event"), counted(erased.choices, "choice")
        tell("{}: erased {} and {}.".format(log, *counts))
    for path, model in models.items():
        if held := list(compress(users, model.holds(users))):
            model.forget(held).save(path)
        is_found |= bool(held)
        tell(f"{path}: forgot {counted(len(held), 'user')} of {len(users):,}.")
    if not is_found:
        warn(f"Found nothing of {listed(users)}. If that is unexpected, check the spelling.")


def _models_and_logs(
    files: tuple[Path, ...],
) -> tuple[dict[Path, "Recommender"], dict[Path, list["Recommender"]]]:
    """Open every file before any is changed. Return each log with the models that it serves."""
    from lacunar.estimator.persistence.model_file import is_model_file
    from lacunar.online.log.event_log import EventLog
    from lacunar.online.log.log_file import is_event_log

    models, logs = dict[Path, "Recommender"](), dict[Path, list["Recommender"]]()
    for path in files:
        if is_model_file(path):
            models[path] = ModelOptions().obtain(str(path), ReadOptions())
            if (usual := path.with_suffix(".events.db")).exists():
                logs.setdefault(usual, []).append(models[path])
        elif not (path.stat() and is_event_log(path)):
            raise ParameterError(
                f"{path} is neither a model file nor a server's log. Give a user with --user."
            )
    for path in files:
        if path not in models and not any(map(path.samefile, logs)):
            logs[path] = list(models.values())
    for path in logs:
        EventLog(path).close()
    return models, logs
