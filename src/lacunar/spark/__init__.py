"""The same models on tables that are spread over a Spark cluster. It needs the extra `spark`."""

from lacunar.runtime.extras import import_extra

import_extra("pyspark", extra="spark", purpose="lacunar.spark")

from lacunar.spark.batch_lists import recommend  # noqa: E402
from lacunar.spark.reading import read  # noqa: E402
from lacunar.spark.session import start  # noqa: E402

__all__ = ["read", "recommend", "start"]
