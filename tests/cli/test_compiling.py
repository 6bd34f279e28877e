import subprocess

import numba
import psutil
import pytest
from samples import purchases

import lacunar as lc
from lacunar.cli.compiling import compiling_ahead
from lacunar.compute import parse
from lacunar.compute.ranking import sparse_product


def test_it_runs_every_model_and_leaves_their_kernels(command, monkeypatch):
    monkeypatch.setattr("lacunar.selection.rehearsal._N_LINES", [600])

    run = command("compile")

    assert (run.status, run.out) == (0, "")
    assert all(k.signatures for k in (sparse_product._search, sparse_product._gather, parse._parse))


def test_a_helper_starts_only_once_something_compiles_and_ends_with_the_fit():
    others = set(psutil.Process().children())

    with compiling_ahead(lc.read(purchases())):
        assert set(psutil.Process().children()) <= others
        numba.njit(lambda: 1)()
        (helper,) = set(psutil.Process().children()) - others
        command = helper.cmdline()

    assert not helper.is_running()
    subprocess.run(command, check=True)


@pytest.mark.parametrize("is_small", [True, False])
def test_the_helpers_table_is_of_the_size_that_it_stands_for(is_small, monkeypatch):
    from lacunar.selection.auto.late_kernels import compile_late_kernels

    sizes, fit = [], lc.BayesianMF.fit
    monkeypatch.setattr(
        lc.BayesianMF, "fit", lambda m, table: sizes.append(table.cells.is_small) or fit(m, table)
    )

    compile_late_kernels("ratings", is_small)

    assert sizes == [is_small]
