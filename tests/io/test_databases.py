"""Reading from and writing to SQLite, and a real PostgreSQL on a socket of its own."""

import os
import shlex
import shutil
import sqlite3
import subprocess
import tempfile
import traceback
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lacunar as lc
from lacunar.io.formats.sources import read_grid
from lacunar.runtime.addresses import address_of

driver = pytest.importorskip("adbc_driver_postgresql.dbapi")

PASSWORD = "Zq7@xK/w9?m#4:&é%zz v"
PIECES = "Zq7", "xK", "w9"
ORDERS = [
    (f"c{u}", f"p{(u * 3 + k) % 7}", 1 + k % 3, f"2024-03-{1 + k:02} 10:00:00")
    for u in range(12)
    for k in range(4)
]
FIELDS = ["customer", "product", "quantity", "ordered_at"]
LISTS = pd.DataFrame({"user": ["ann", "bob"], "rank": [1, 1], "item": [7, 8], "score": [0.5, 2]})


@pytest.fixture(scope="module")
def socket():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None or os.name != "posix":
        pytest.skip("PostgreSQL's initdb is not installed")
    programs, user = Path(found[-1]).resolve().parent, None if os.geteuid() else "nobody"
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # A socket's path must be short.
        Path(folder, "password").write_text(PASSWORD)
        for path in (folder, f"{folder}/password") if user else ():  # It refuses to run as root.
            shutil.chown(path, user)

        def run(program, *words):
            options = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL, "check": True}
            subprocess.run([programs / program, "-D", "data", *words], **options)

        run("initdb", "-NUann", "-EUTF8", "--no-locale", "-Ascram-sha-256", "--pwfile=password")
        run("pg_ctl", "-l", "log", "-o", f"-F -k {folder} -h '' -p 5432", "start")
        try:
            yield quote(folder, "") + ":5432"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


class Shop:
    """A database with a table of orders, and a way to look at it that is not lacunar's."""

    def __init__(self, address, connect, moment):
        self.address, self.connect = address, connect
        self.run(
            f"create table orders (customer text, product text, quantity int, ordered_at {moment})"
        )
        self.run(f"insert into orders values {', '.join(map(str, ORDERS))}")

    def run(self, *statements):
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)
            rows = cursor.fetchall() if statement.startswith("select") else None
            connection.commit()
            return rows


@pytest.fixture
def postgresql(socket):
    address = f"postgresql://ann:{quote(PASSWORD, '')}@{socket}/postgres"
    shop = Shop(address, lambda: driver.connect(address), "timestamp")
    yield shop
    shop.run('drop schema if exists public, "My.Shop" cascade', "create schema public")


@pytest.fixture
def sqlite(tmp_path):
    return Shop(str(path := tmp_path / "my shop.db"), lambda: sqlite3.connect(path), "text")


@pytest.fixture(params=["postgresql", "sqlite"])
def shop(request):
    return request.getfixturevalue(request.param)


def cells(source, **options):
    return lc.read(source, **options).to_frame().astype(str).to_numpy().tolist()


def fields(shop, query):
    return [field.to_pylist() for field in read_grid(shop.address, query=query).fields]


@pytest.mark.parametrize(
    "query",
    [
        None,
        "-- All\nSELECT * from orders; -- done\n",
        "with o as (select * from orders) select * from o --",
    ],
)
def test_a_query_reads_as_the_same_frame_does(shop, query):
    assert cells(shop.address, query=query) == cells(pd.DataFrame(ORDERS, columns=FIELDS))


def test_of_several_tables_the_error_gives_a_query_that_works(shop, command):
    shop.run("""create view "a b" as select * from orders""")
    refused = command("describe", shop.address)

    assert "2 tables: 'a b', 'orders'" in refused.err
    pasted = shlex.split(refused.err.partition("as in ")[2])
    assert "12 rows x 7 columns" in command("describe", shop.address, *pasted).out


@pytest.mark.parametrize(
    "form", ["sqlite:///{}", "sqlite://{}", "file:{}?mode=rw", "sqlite:///my shop.db?table=orders"]
)
def test_addresses_of_sqlite(sqlite, form, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert lc.read(form.format(quote(sqlite.address))).shape == (12, 7)


def test_postgresql_types(postgresql):
    postgresql.run("create type mood as enum ('sad', 'ok')", "create domain price as numeric")
    key = uuid.uuid4()
    expected = {
        "4.50::numeric(3, 2)": 4.5,
        "2.5::price": 2.5,
        "9007199254740993.00": 2**53 + 1,
        "123456789012345678901234": "123456789012345678901234",
        "1.5::money": 1.5,
        f"'{key}'::uuid": str(key),
        f"array['{key}'::uuid]": [str(key)],
        "'ok'::mood": "ok",
        "array['ok', 'sad']::mood[]": ["ok", "sad"],
        "array[1, 2]": [1, 2],
        "'2024-03-01 12:00+02'::timestamptz": pd.Timestamp("2024-03-01 10:00Z"),
        "'infinity'::date": None,
        "'10.0.0.0/8'::inet": "10.0.0.0/8",
        "row(1, 'é')": "(1,é)",
        "'007'::char(5)": "007",
        "true": True,
        "null": None,
    }
    assert fields(postgresql, f"select {', '.join(expected)}") == [[x] for x in expected.values()]

    query = "select customer, array_agg(product) as items from orders group by 1"
    assert lc.read(postgresql.address, query=query).n_cells == len(ORDERS)


def test_a_sqlite_column_may_change_its_type_late(sqlite):
    last = "(4.5, 'x', 'y', '', 0.5)"
    first = f"(4, 7, null, 1709287200.25, {2**53 + 1})"
    sqlite.run("create table t (a, b, c, d, e)", f"insert into t values {f'{first},' * 2000}{last}")

    assert [(field[0], field[-1]) for field in fields(sqlite, "select * from t")] == [
        (4, 4.5),
        ("7", "x"),
        (None, "y"),
        ("1709287200.25", ""),
        (str(2**53 + 1), "0.5"),
    ]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select * from orders where quantity > 9", "gives no rows"),
        ("select prodct from orders", "prodct"),
        ("orders", "one SELECT"),
        ("delete from orders returning *", "never changes"),
        ("select 1; delete from orders", "multiple commands|syntax error"),
        ("with d as (delete from orders returning *) select * from d", "top level|syntax error"),
        ("select * into copy from orders", "never changes|syntax error"),
    ],
)
def test_bad_queries_are_refused_and_change_nothing(shop, query, message):
    with pytest.raises(lc.LacunarError, match=message):
        lc.read(shop.address, query=query)
    assert lc.read(shop.address).n_cells == len(ORDERS)


def test_a_function_cannot_write_either(postgresql):
    postgresql.run("create sequence s")
    with pytest.raises(lc.TableError, match="read-only"):
        lc.read(postgresql.address, query="select nextval('s'), 1")


def test_a_query_needs_a_database(tmp_path):
    (tmp_path / "a.csv").write_text("user,item\na,b\n")
    for source in tmp_path / "a.csv", LISTS, "example:colours":
        with pytest.raises(lc.ParameterError, match="--query"):
            lc.read(source, query="select 1")
    with pytest.raises(lc.TableError, match="no file"):
        lc.read(f"sqlite:///{tmp_path}/absent.db", query="select 1")
    assert not (tmp_path / "absent.db").exists()


def test_every_command_takes_a_query(sqlite, command):
    sqlite.run("create table other (x)")
    wide = "select product, sum(quantity) a, count(*) b, max(quantity) c from orders group by 1"
    log = "select product arm, 1 / 7.0 probability, quantity > 1 reward from orders"
    for words in (
        ["fit", "--model", "popular", "-o", "m.lacunar", "--query", "select * from orders"],
        ["ca", "--query", "select customer, product, quantity from orders"],
        ["factorize", "--set", "n_components=2", "--query", "select * from orders"],
        ["complete", "--query", wide],
        ["bandit evaluate", "--query", log],
    ):
        run = command(*words[0].split(), sqlite.address, *words[1:])
        assert run.status == 0, run.err


def test_the_table_that_was_read_is_not_replaced_and_lists_can_be_fed_back(sqlite, command):
    before, address = sqlite.run("select * from orders"), f"sqlite:///{sqlite.address}"
    writing = "--model", "popular", "-n", 1, "-o", sqlite.address, "--if-exists", "replace"
    sources = [f"{address}?table=orders"], [sqlite.address, "--query", 'SELECT * FROM "Orders"']

    for source in sources:
        assert (
            "comes from the table"
            in command("recommend", *source, *writing, "--table", "orders").err
        )
        assert command("recommend", *source, *writing, "--table", "picks").status == 0
    denied = "--deny-pairs", f"{address}?table=picks"
    later = command("recommend", *sources[0], "--model", "popular", *denied).frame

    assert sqlite.run("select * from orders") == before
    pairs = set(later[["user", "item"]].itertuples(index=False))
    assert pairs
    assert pairs.isdisjoint(sqlite.run('select "user", item from picks'))


def test_lists_go_to_a_table_and_replace_it_only_when_told(shop, command):
    words = "recommend", shop.address, "--query", "select * from orders", "--model", "popular"
    to_table = *words, "-o", shop.address, "--table", "picks"
    expected = command(*words).frame

    assert command(*to_table).status == 0
    rows = shop.run('select "user", rank, item from picks order by 1, 2')
    assert rows == list(expected[["user", "rank", "item"]].itertuples(index=False))
    refused = command(*to_table)
    assert refused.err.startswith("Error:")  # Nothing was read or fitted first.
    assert "--if-exists replace" in refused.err
    for mode, n_rows in ("append", len(rows) + 12), ("replace", 12):
        assert command(*to_table, "-n", 1, "--if-exists", mode).status == 0
        assert shop.run("select count(*) from picks") == [(n_rows,)]


@pytest.mark.parametrize("name", ['a"; drop table orders; --', "Mixed.Case é", "select", "it's %s"])
def test_a_name_stays_text(shop, name):
    for mode in "fail", "replace", "append":
        lc.write_table(LISTS, shop.address, name, if_exists=mode)

    spelled = name.replace('"', '""')
    assert shop.run(f'select count(*) from "{spelled}"') == [(4,)]
    assert shop.run("select count(*) from orders") == [(len(ORDERS),)]


def test_a_failed_write_leaves_the_old_rows(shop):
    shop.run(
        'create table picks ("user" text, rank int, item int check (item < 8), score real)',
        "insert into picks values ('old', 1, 1, 1)",
        "create view seen as select * from picks",
    )
    for table, frame, mode, message in (
        ("picks", LISTS, "replace", "(?i)Nothing was written.*check"),
        ("picks", LISTS.assign(title="x"), "append", "lacks 'title'"),
        ("seen", LISTS[:1], "replace", "not a table"),
        ("x" * 64, LISTS, "replace", "63 bytes"),
    ):
        with pytest.raises(lc.LacunarError, match=message):
            lc.write_table(frame, shop.address, table, if_exists=mode)
    assert shop.run('select "user" from seen') == [("old",)]


def test_a_table_of_other_columns_is_made_anew_if_told(shop):
    lc.write_table(LISTS, shop.address, "orders", if_exists="replace")
    assert shop.run("select * from orders") == list(LISTS.itertuples(index=False))


def test_lists_take_the_types_of_the_table(postgresql):
    key = str(uuid.uuid4())
    postgresql.run(
        'create schema "My.Shop"',
        'create table "My.Shop".t (score numeric(3, 1), item char(3), rank int2, "user" uuid)',
    )
    lists = LISTS.assign(user=key, item=[107, 108])
    lc.write_table(lists, postgresql.address, "t", schema="My.Shop", if_exists="append")

    assert postgresql.run('select t::text from "My.Shop".t') == [
        (f"(0.5,107,1,{key})",),
        (f"(2.0,108,1,{key})",),
    ]


def test_a_servers_log_is_not_written_to(tmp_path):
    lc.Experiment(lc.Thompson(2), tmp_path / "log.db").close()
    with pytest.raises(lc.ParameterError, match="server's log"):
        lc.write_table(LISTS, tmp_path / "log.db", "events", if_exists="replace")


SPELLINGS = [
    "postgresql://ann:{raw}@{socket}/postgres",
    "POSTGRES://ann:{escaped}@{socket}/postgres?sslmode=disable",
    "postgresql+psycopg2://ann@{socket}/postgres?password={raw}&sslmode=disable",
    "jdbc:postgresql://{socket}/postgres?user=ann&pass%77ord={escaped}",
]
BROKEN = [
    "postgresql://ann:{raw}x@{socket}/postgres",
    "postgresql://ann:{raw}%00@{socket}/postgres",
    "postgresql://ann:{raw}@{socket}/absent?nonsense",
    "postgresql://ann:{raw}@[{socket}/postgres",
    "postgresql://ann:{raw}@[]/postgres",
    "postgresql://ann:{escaped}/postgres",
    "mysql://ann:{raw}@{socket}/postgres",
    "host={socket} user=ann password='{raw}'",
    "Host={socket};User ID=ann;Password={raw}",
    "ann:{escaped}@absent/postgres",
]


def spelled(form, socket):
    return form.format(raw=PASSWORD, escaped=quote(PASSWORD, ""), socket=socket)


def leaks(text):
    return [piece for piece in PIECES if piece in text]


@pytest.mark.parametrize("form", SPELLINGS)
def test_a_password_works_in_any_spelling_and_is_never_kept(postgresql, socket, form, command):
    address = spelled(form, socket)
    postgresql.run("create view names as select distinct product, upper(product) title from orders")
    names = f"{address}{'&' if '/postgres?' in address else '?'}table=names"
    reading = address, "--query", "select * from orders"
    runs = [
        command("describe", *reading, f"--titles={names}"),
        command("fit", *reading, "--titles", names, "--model", "popular", "-o", "m.lacunar"),
        command("recommend", "m.lacunar", "-o", address, "--table", "picks"),
        command("recommend", "m.lacunar", address),
        command("describe", *reading, "-o", address),
        command("describe", address),
    ]
    table = lc.read(address, query=reading[2], titles=names)

    assert [run.status for run in runs] == [0, 0, 0, 2, 2, 2]
    assert not leaks(f"{runs} {table.notes} {lc.load('m.lacunar').table_.notes}")
    assert PIECES[0].encode() not in Path("m.lacunar").read_bytes()


@pytest.mark.parametrize("form", BROKEN)
def test_no_error_holds_a_password(socket, form, command):
    address = spelled(form, socket)
    for attempt in lc.read, lc.load, lambda place: lc.write_table(LISTS, place, "t"):
        for source in address, Path(address):
            with pytest.raises((lc.LacunarError, FileNotFoundError)) as caught:
                attempt(source)
            told = traceback.format_exception(caught.value)
            assert not leaks(f"{told} {caught.value.__context__}")
    for words in ["describe", address], ["serve", address], ["describe", "-", "--nope", address]:
        run = command(*words)
        assert (run.status, leaks(run.err)) == (2, [])


def test_a_command_to_paste_has_the_query_and_no_password(postgresql, command, monkeypatch):
    query = "select 'a' || x % 7 a, 'b' || x % 11 b, 'c' || x % 13 c from generate_series(1, 90) x"
    err = command("describe", postgresql.address, "--query", query).err
    pasted = shlex.split(err.splitlines()[-1])
    monkeypatch.setenv("PGPASSWORD", PASSWORD)

    assert (pasted[0], leaks(err)) == ("lacunar", [])
    assert command(*pasted[1:]).status == 0


def test_a_password_may_come_from_the_environment(postgresql, socket, monkeypatch):
    monkeypatch.delenv("PGPASSWORD", raising=False)
    with pytest.raises(lc.TableError, match="PGPASSWORD"):
        lc.read(f"postgresql://ann@{socket}/postgres")
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert lc.read(f"postgresql://ann@{socket}/postgres").shape == (12, 7)


@given(st.text("ab1@:/?#&;=[] '\n", min_size=1, max_size=8))
def test_any_password_is_cut_out_whole(password):
    for form in (
        "ann:{}@db:5432/shop?sslmode=require",
        "ann@db:5432/shop?sslmode=require&password={}",
    ):
        address = address_of(f"postgresql://{form.format(password)}")
        assert str(address) == "postgresql://ann@db:5432/shop?sslmode=require"
        assert address.secrets == (f"password={quote(password, '')}",)
