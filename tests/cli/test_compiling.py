from lacunar.compute.ranking import sparse_product


def test_it_runs_every_model_and_leaves_their_kernels(command, monkeypatch):
    monkeypatch.setattr("lacunar.selection.rehearsal._N_LINES", [600])

    run = command("compile")

    assert (run.status, run.out) == (0, "")
    assert sparse_product._search.signatures
