import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def survey():
    random = np.random.default_rng(0)
    opinion = random.normal(size=400)
    return pd.DataFrame(
        {
            name: np.array(["no", "maybe", "yes"])[
                np.digitize(opinion + random.normal(0, 0.7, 400), [-0.5, 0.5])
            ]
            for name in "abcd"
        }
    )
