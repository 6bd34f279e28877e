"""The Spark session."""

import os
import sys
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from lacunar.runtime.errors import ParameterError


def start(master: str, **settings: str) -> SparkSession:
    """Start a session on `master`, whose workers run this Python unless PYSPARK_PYTHON is set.

    Parameters
    ----------
    master
        Such as "local[4]" or "spark://HOST:7077".
    settings
        Spark's own, by their full names.
    """
    require_classic(master.startswith("sc://"))
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    quiet = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    # The web interface would show the job to anyone on the network.
    chosen: dict[str, Any] = quiet | {"spark.ui.enabled": "false"} | settings
    try:
        return (
            SparkSession.builder.master(master).appName("lacunar").config(map=chosen).getOrCreate()
        )
    except Exception as error:
        reason = (
            error.getCondition() if isinstance(error, PySparkException) else _first_cause(error)
        )
        raise ParameterError(
            f"Spark did not start on {master!r} ({reason}). It needs Java 17 or later, and a "
            "master such as local[4] or spark://HOST:7077."
        ) from error


def active(session: SparkSession | None = None) -> SparkSession:
    """Return `session`, or else the running one."""
    try:
        session = session or SparkSession.active()
    except PySparkException:
        raise ParameterError(
            "No Spark session is running. Start one with lacunar.spark.start."
        ) from None
    require_classic(type(session).__module__.startswith("pyspark.sql.connect"))
    return session


def require_classic(is_connect: bool) -> None:
    """Refuse Spark Connect."""
    if is_connect:
        raise ParameterError(
            "Spark Connect has no broadcast variables, which lacunar needs. Run the job in a "
            "classic session, with spark-submit or a master such as spark://HOST:7077."
        )


def _first_cause(error: Exception) -> str:
    return next((line[2:] for line in str(error).splitlines() if line.startswith(": ")), str(error))
