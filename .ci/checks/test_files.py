"""Files that pandas, pyarrow, DuckDB and openpyxl write, and exports that they open."""

import datetime
import decimal
import json

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from conftest import GEMSBOK, SAMPLES, UNSCORED


def stored(site, arguments, folder):
    site.run(f"{arguments} {UNSCORED} --dir {folder} -w 1")
    return [line[1:] for line in site.run(f"tail --topic input --from-beginning --exit --dir {folder}").splitlines()]


def orders():
    rows = range(60)
    return pd.DataFrame(
        {
            "Note": [f'say "{row}",\nplease' for row in rows],
            "CustomerID": [None if row == 7 else 17850.0 + row % 9 for row in rows],
            "StockCode": [f"é{row % 11}" for row in rows],
            "Quantity": [row % 4 + 0.5 for row in rows],
            "InvoiceDate": pd.date_range("2010-12-01 08:26", periods=60, freq="7h"),
        }
    )


def test_every_writers_file_gives_the_same_events(site):
    frame, folder = orders(), site.folder
    known = frame.dropna().itertuples()
    expected = [f"{it.CustomerID:.0f},{it.StockCode},{it.Quantity},{it.InvoiceDate.value // 10**6}" for it in known]
    frame.to_csv(folder / "index.csv")
    frame.to_csv(folder / "german.csv.bz2", sep=";", decimal=",", date_format="%d.%m.%Y %H:%M")
    frame.to_json(folder / "records.json", orient="records", indent=2, date_format="iso")
    frame.to_excel(folder / "book.xlsx", startrow=2, startcol=1)
    for codec in ("zstd", "gzip", "lz4"):
        frame.to_parquet(folder / f"{codec}.parquet", compression=codec, row_group_size=25, data_page_version="2.0")
    frame.to_parquet(folder / "spark.parquet", use_deprecated_int96_timestamps=True, use_dictionary=False)
    duckdb.sql(f"COPY frame TO '{folder}/duck.parquet'")
    for file in sorted(folder.iterdir()):
        assert stored(site, f"als {file.name}", f"of-{file.name}") == expected, file.name
    duckdb.sql(f"COPY frame TO '{folder}/parts' (FORMAT parquet, PARTITION_BY StockCode)")
    assert sorted(stored(site, "als parts", "of-parts")) == sorted(expected)


def test_parquets_types_become_their_values(site):
    columns = {
        "single": (pa.array([0.1], pa.float32()), "0.1"),
        "half": (pa.array([-1.5], pa.float32()).cast(pa.float16()), "-1.5"),
        "unsigned": (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        "money": (pa.array([decimal.Decimal("-0.050")], pa.decimal128(20, 3)), "-0.05"),
        "day": (pa.array([datetime.date(1969, 7, 20)]), "1969-07-20"),
        "zoned": (pa.array([10**18], pa.timestamp("ns", "Asia/Tokyo")), "2001-09-09T01:46:40Z"),
        "flag": (pa.array([True]), "true"),
        "bytes": (pa.array([b"\0\xff"]), "00ff"),
        "list": (pa.array([["a", None, "b"]]), '["a","b"]'),
        "struct": (pa.array([{"inner": 3}]), "3"),
    }
    pq.write_table(pa.table({name: array for name, (array, _) in columns.items()}), site.folder / "t.parquet")
    shown = json.loads(site.run("wordcount t.parquet --dry-run --json"))["files"][0]["columns"]
    assert [it["values"] for it in shown] == [[text] for _, text in columns.values()]
    assert [it["column"] for it in shown[-2:]] == ["list", "struct.inner"]


def test_a_large_typed_table_is_stored_as_its_csv_is(site):
    rows = range(12_000)
    words = [["a", "b\\n", " c", "[d]", "e,f", None][row % 6] for row in rows]
    frame = pd.DataFrame({"word": words, "x": [None if row % 7 == 0 else row % 100 + 0.25 for row in rows]})
    frame["y"] = [row % 3 for row in rows]
    frame.to_parquet(site.folder / "t.parquet")
    frame.to_csv(site.folder / "t.csv", index=False)
    command = "rdf --target y -D oryx.rdf.num-trees=1"
    assert stored(site, f"{command} t.parquet", "a") == stored(site, f"{command} t.csv", "b")


def test_duckdb_and_pandas_open_an_export_with_its_types(site):
    frame = orders().dropna()
    frame.to_parquet(site.folder / "orders.parquet")
    site.run(f"als orders.parquet {UNSCORED} --dir d")
    for name in ("out.parquet", "out.csv"):
        site.run(f"export {name} --dir d")
        table = duckdb.sql(f"SELECT item, strength, epoch_ms(time) FROM '{site.folder / name}'").fetchall()
        assert table == [(it.StockCode, it.Quantity, it.InvoiceDate.value // 10**6) for it in frame.itertuples()]
    typed = pd.read_parquet(site.folder / "out.parquet")
    assert list(typed.dtypes.astype(str)) == ["str", "str", "float64", "datetime64[ms, UTC]", "datetime64[ms, UTC]"]
    assert list(pd.read_csv(site.folder / "out.csv")["user"]) == list(frame["CustomerID"])


def test_lists_as_parquet_are_typed_and_equal_their_json(site):
    site.run(f"als {SAMPLES['als']} {UNSCORED} --dir d")
    for options in ("", "--similar"):
        site.shell(["sh", "-c", f'"$0" predict {options} --dir d --format parquet > lists.parquet', GEMSBOK])
        typed = pd.read_parquet(site.folder / "lists.parquet")
        assert list(typed.dtypes.astype(str)) == ["str", "int64", "str", "float64"]
        assert typed.to_dict("records") == list(
            map(json.loads, site.run(f"predict {options} --dir d --json").splitlines())
        )
