"""The other ways to fill a frame. Each takes a CSV file's path, and returns the call to time."""

import warnings

import numpy as np
import pandas as pd


def read(path):
    """Read a frame without its dates, which no peer takes. Its rows are in their order."""
    return pd.read_csv(path).drop(columns="date", errors="ignore")


def as_answer(filled):
    """Give a frame the form that a worker saves."""
    return {
        name: field.to_numpy(float if field.dtype.kind in "iuf" else str)
        for name, field in filled.items()
    }


def forest(path, _):
    """missForest's manner: 4 rounds of 50 extra trees, with one-hot categories."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    warnings.simplefilter("ignore")
    frame = read(path)
    numbers = frame.select_dtypes("number")
    dummies = {
        name: pd.get_dummies(field, dtype=float).mask(field.isna(), axis=0)
        for name, field in frame.drop(columns=numbers.columns).items()
    }
    trees = ExtraTreesRegressor(50, random_state=0)
    imputer = IterativeImputer(trees, max_iter=4, tol=0, skip_complete=True, random_state=0)

    def call():
        filled = imputer.fit_transform(np.hstack([numbers, *dummies.values()]))
        ends = np.cumsum([part.shape[1] for part in (numbers, *dummies.values())])
        first, *others = np.split(filled, ends[:-1], axis=1)
        result = pd.DataFrame(first, columns=numbers.columns)
        for (name, levels), shares in zip(dummies.items(), others, strict=True):
            result[name] = levels.columns[shares.argmax(axis=1)]
        return as_answer(result)

    return call


def line(path, group):
    """A straight line between neighbouring rows, within each group."""
    frame = read(path)
    numbers = frame.select_dtypes("number")

    def call():
        groups = numbers.groupby(frame[group] if group in frame else np.zeros(len(frame)))
        filled = groups.transform(lambda field: field.interpolate(limit_direction="both"))
        return as_answer(filled.fillna(numbers.mean()))

    return call


def mice_forest(path, _):
    """Three rounds of LightGBM. Mean matching is off, since it adds noise to a best guess."""
    import miceforest

    warnings.simplefilter("ignore")
    frame = read(path)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))

    def call():
        kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
        kernel.mice(3, num_threads=1)
        return as_answer(kernel.complete_data())

    return call
