import pandas as pd
import pytest

import lacunar as lc

AWKWARD = [
    "</script><script>window.hit=1</script>",
    "<img src=x onerror=window.hit=1>",
    "$a_{$ & b",
]


@pytest.fixture(scope="session")
def awkward():
    """The colours, with labels that a page or a plot might take for markup."""
    table = lc.example("colours")
    frame = pd.DataFrame(table.to_scipy().toarray(), list(table.rows), list(table.columns))
    rows = {"Black": AWKWARD[0], "Brown": AWKWARD[2], "Pink": "山\x1b水"}
    return frame.rename(index=rows, columns={"Rap": AWKWARD[1], "Pop": "{{ 7 * 7 }}"})
