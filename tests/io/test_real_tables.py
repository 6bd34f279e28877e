"""Public data sets load with their published sizes."""

import pytest

import lacunar as lc

TABLES = [
    ("ml-100k/u.data", {"titles": "u.item"}, "ratings", (943, 1682), 100_000),
    ("ml-latest-small/ratings.csv", {"titles": "movies.csv"}, "ratings", (610, 9724), 100_836),
    ("ml-1m/ratings.dat.gz", {"titles": "movies.dat"}, "ratings", (6040, 3706), 1_000_209),
    (
        "movietweetings-100k/ratings.dat",
        {"titles": "movies.dat"},
        "ratings",
        (16554, 10506),
        100_000,
    ),
    ("jester/jester-data-1.csv.gz", {"skip": 1, "missing": 99}, "ratings", (24983, 100), 1_810_455),
    ("filmtrust/ratings.txt", {}, "ratings", (1508, 2071), 35_494),
    ("gowalla/train.txt", {"layout": "baskets"}, "counts", (29858, 40981), 810_128),
    ("lastfm-2k/user_artists.dat", {"titles": "artists.dat"}, "counts", (1892, 17632), 92_834),
    ("online-retail/online_retail.csv.gz", {}, "counts", (4326, 3649), 265_220),
    ("groceries/groceries.csv", {}, "counts", (9835, 169), 43_367),
    ("20newsgroups/train_bow.npz", {}, "counts", (11314, 5000), None),
    ("imdb-reviews/test_bow.npz", {}, "counts", (25000, 5000), None),
    ("associated-press/ap.mtx", {}, "counts", (2246, 10473), 302_031),
    ("austen/chapter_word.csv.gz", {}, "counts", (269, 14023), 212_195),
    ("sotu/president_by_stem.csv", {}, "counts", (43, 572), None),
    ("ca-tables/smoke.csv", {}, "counts", (5, 4), None),
    ("ca-tables/author.csv", {}, "counts", (12, 26), None),
    ("ca-tables/hair_eye.csv", {}, "counts", (4, 4), None),
    ("ca-tables/housetasks.csv", {}, "counts", (13, 4), None),
    ("ca-tables/aravo.csv", {}, "counts", (75, 82), None),
    ("ca-tables/children.csv", {}, "counts", (18, 8), 132),
    ("missing-values/pm10_germany.csv", {}, "ratings", (4383, 70), 149_151),
    ("missing-values/airquality.csv", {}, "ratings", (153, 6), 874),
]


@pytest.mark.parametrize(
    ("name", "options", "kind", "shape", "n_cells"), TABLES, ids=[table[0] for table in TABLES]
)
def test_published_size(data, name, options, kind, shape, n_cells):
    if "titles" in options:
        options = {"titles": (data / name).with_name(options["titles"])}
    table = lc.read(data / name, **options)
    assert (table.kind, table.shape) == (kind, shape)
    assert n_cells in (None, table.n_cells)
    assert "titles" not in options or table.titles.null_count == 0
    assert table.times is None or not name.startswith(("gowalla", "groceries"))


@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("ta-feng/baskets.csv.gz", {}, (13858, 11997)),
        ("amazon-beauty/sequences.txt.gz", {"layout": "baskets", "row": 1}, (22363, 12101)),
    ],
)
def test_an_order_without_dates(data, name, options, shape):
    table = lc.read(data / name, **options)
    assert (table.kind, table.shape, table.times.min()) == ("counts", shape, 0)
