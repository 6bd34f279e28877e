import io
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import lacunar as lc

pytestmark = pytest.mark.filterwarnings("default::lacunar.runtime.errors.LacunarWarning")
TEXTS = {
    "farm": "The cows and the sheep graze in the field, and the farmer sleeps in the sun.",
    "port": "The ships and the sailors wait in the harbour, and the captain sleeps in the sun.",
    "fair": "The farmer sells the sheep and the cows to the captain of the ships in the harbour.",
}


def test_a_table_gives_coordinates_and_a_summary(command, colours):
    colours.to_csv("c.csv")

    run = command("ca", "c.csv", "--clusters", 3, "--supplementary-row", "Red")

    ca = lc.CA(supplementary_rows=["Red"]).fit(colours)
    rows = run.frame.query("side == 'row' and role == 'active'")
    assert_allclose(rows[["axis_1", "axis_2"]], ca.row_coordinates_, atol=1e-6)
    assert rows["cluster"].tolist() == ca.clusters(3).labels.tolist()
    assert "chi-square" in run.err
    assert "--separator" not in run.err


def test_standard_input_and_long_labels_are_a_table(command, hair_eye, monkeypatch):
    worded = hair_eye.rename(lambda hair: f"I would say that my hair is on the whole {hair}")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(worded.to_csv().encode())))

    assert "4 rows by 4 columns" in command("ca", "-").err


@pytest.mark.parametrize(
    ("options", "kept"),
    [(["--nonzero", 3], [10, 3]), (["--sparse", "both", "--nonzero", 4], [4, 4])],
)
def test_sparse(command, options, kept):
    frame = command("ca", "example:colours", *options).frame

    assert frame.query("contribution_2 > 0")["side"].value_counts(sort=False).tolist() == kept


def test_a_folder_and_a_file_of_texts_agree(command):
    Path("texts").mkdir()
    for name, text in TEXTS.items():
        Path("texts", f"{name}.txt").write_text(text)
    pd.DataFrame(sorted(TEXTS.items()), columns=["name", "body"]).to_csv("t.csv", index=False)

    folder, file = command("ca", "texts"), command("ca", "t.csv")

    assert folder.out == file.out
    assert {"farm", "sheep"} <= set(folder.frame["label"]) - {"the"}
    assert "the" not in set(folder.frame["label"])
    assert "the" in set(command("ca", "texts", "--stop-words", "none").frame["label"])


def test_a_survey_is_recognised(command, reference):
    theirs = reference("mca_poison")
    answers = pd.DataFrame(theirs["input"]["data"], columns=theirs["input"]["variables"])
    answers.assign(remarks=None).to_csv("s.csv")

    run = command("ca", "s.csv", "-o", "m.lacunar")

    assert "MCA" in run.err
    assert_allclose(lc.load("m.lacunar").eigenvalues_, theirs["eigenvalues"][:2])


def test_a_plot(command):
    command("ca", "example:colours", "--plot", "dendrogram", "--clusters", 3, "-o", "d.svg")

    assert "3 clusters" in Path("d.svg").read_text()


def test_one_command_from_the_speeches_to_the_report(command, data):
    options = "--group president --stem --min-count 220 --nonzero 50 --clusters 8 -o r.html"

    run = command("ca", data / "sotu" / "speeches.parquet", *options.split())

    page = Path("r.html").read_text()
    assert run.err.count("43 texts and 50 words") == 2
    for name in "Scree plot", "Factor map", "Sparse factor map", "Dendrogram":
        assert f'alt="{name}"' in page
    assert "A cut into 8 " in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--axes 0 -o r.html", "--axes must be"),
        ("--clusters 50 -o r.html", "50 clusters of 10 rows"),
        ("--plot scree -o r.html", "--plot needs"),
        ("--plot weights -o r.png", "no plot 'weights'"),
        ("-o missing/r.html", "no folder"),
        ("-o r.docx", ".html"),
        ("--supplementary-column Rapp -o r.html", "Did you mean 'Rap'"),
    ],
)
def test_faults_leave_nothing_behind(command, options, message):
    run = command("ca", "example:colours", *options.split())

    assert (run.status, run.out) == (2, "")
    assert message in run.err.splitlines()[-1]
    assert not list(Path().iterdir())
