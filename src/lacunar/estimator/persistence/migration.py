"""Bringing the description in a model file of an earlier format up to the current one."""

import math
import re
from typing import Any

_RATING_MODELS = (
    *("ALS", "Baseline", "BayesianMF", "GaussianEM", "ItemKNN"),
    *("NMF", "SoftImpute", "SVD", "UserKNN"),
)


def _note(text: str) -> Any:
    """Format 1 holds notes as plain text, in wording that can no longer change."""
    if found := re.fullmatch(r"(?s)(.*) \[(\w+)= / --[\w-]+\]", text):
        return {"finding": found[1], "topic": found[2], "value": None}
    if found := re.fullmatch(r"(?s)Left out (.*: it is the total of the other \w+\.)", text):
        return {"text": text, "topic": "margin", "value": found[1]}
    return text


def from_format_1(description: Any) -> Any:
    """Add what format 2 has to a model's description, and to all the models inside it."""
    if isinstance(description, list):
        return [from_format_1(element) for element in description]
    if not isinstance(description, dict):
        return description
    description = {key: from_format_1(value) for key, value in description.items()}
    if "scale" in description and "cells" in description:
        description |= {"returns": None, "event_weights": {}}
        description["notes"] = list(map(_note, description["notes"]))
        description["scale"] |= {"floor": -math.inf, "ceiling": math.inf}
    if "indptr" in description:
        description["times"] = None
    if description.get("class") in ("ItemKNN", "UserKNN"):  # Any given shrinkage meant no damping.
        parameters = description["parameters"]
        if parameters["damping"] == "auto" != parameters["shrinkage"]:
            parameters["damping"] = 0.0
    if description.get("class") == "ItemKNN":  # Its biases hold the aggregation that it used.
        description["state"]["aggregation_"] = None
    if description.get("class") in ("Popular", "EASE", "ImplicitALS"):
        description["state"]["clock_"] = None
    if description.get("class") == "Auto":  # A refit of it uses time, as a new one does.
        description["state"]["reason_"] = None
    if description.get("class") in ("CA", "SparseCA", "MCA"):
        description["state"] |= {"robust_": False, "_passive_columns": None}
    if description.get("class") == "MCA":
        absent = "weights_name_", "_separators", "_line_weights", "_numbers"
        description["state"] |= dict.fromkeys(absent) | {"_numeric": []}
    if description.get("class") == "Imputer":  # It fills numbers by its one model, as it did.
        description["state"] |= {"frame_fit_": None, "cautions_": []}
    if description.get("class") in _RATING_MODELS:  # Their lists keep the order that they had.
        description["parameters"]["rank_by"] = "prediction"
        description["state"]["evidence_"] = None
    return description
