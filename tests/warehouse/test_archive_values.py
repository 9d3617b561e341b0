"""Values are compared as text written here, so that no conversion of ours checks itself."""

import pytest

from support.warehouse import Warehouse

JOB = {"kind": "archive", "source": "shop", "source_table": "t", "date_field": "at", "keep_days": 1}
TEXTS = ["\ufeffmark", "", " ", "NULL", "\\N", 'a,"b"\r\n\\.\n\r', "\\.", "naïve 🙂", "x" * 70_000]

# A type that both databases have, and values that both read alike.
COMMON = {
    "text": TEXTS,
    "bigint": ["-9223372036854775808", "9223372036854775807"],
    "numeric(38,18)": ["12345678901234567890.123456789012345678", "-0.000000000000000001"],
    "float8": ["0.30000000000000004", "5e-324", "1.7976931348623157e308", "NaN", "-Infinity"],
    "float4": ["0.1", "3.4028235e38"],
    "boolean": ["true", "false"],
    "date": ["0001-01-01", "infinity", "12345-06-07"],
    "timestamp": ["2026-03-29 02:30:00.000001", "-infinity"],
    "timestamptz": ["2026-10-25 02:30:00.123456+05:45", "1500-01-01 00:00:00+00"],
    "time": ["24:00:00", "01:02:03.000004"],
    "timetz": ["01:02:03+05:30"],
    "interval": ["1 year 2 months 3 days 04:05:06.000007", "-1 month 3 days -04:05:06", "0 days"],
    "uuid": ["ffffffff-0000-4000-8000-000000000001"],
    "json": ['{"b": 1.10,  "a": [123456789012345678901234567890, "\\u00e9"]}', "null", '""'],
}


def load(db, name, columns, key="id"):
    """Each column has its type's values, then NULLs."""
    listed = ", ".join(f"c{index} {kind}" for index, kind in enumerate(columns))
    db.do(f'create table {name}({listed}, {key} int primary key, "at" date, deleted_at date)')
    rows = []
    for row in range(max(map(len, columns.values())) + 1):
        values = [f"$v${v[row]}$v$" if row < len(v) else "null" for v in columns.values()]
        rows.append(f"insert into {name} values ({', '.join(values)}, {row}, '2020-01-01', null)")
    db.do(";".join(rows))


def texts(db, name, columns):
    listed = ", ".join(f"c{index}::text" for index in range(len(columns)))
    return db.rows(f"select {listed} from {name} order by id")


def test_common_types(ends):
    source, target = ends
    load(source, "t", COMMON)
    load(target, "expected", COMMON)
    assert target.run(JOB).row_count == len(TEXTS) + 1
    assert texts(target, "out", COMMON) == texts(target, "expected", COMMON)
    with target.session() as database:
        assert database.columns("out") == database.columns("expected")[:-1]


def test_bytes(ends):
    source, target = ends
    values = [bytes(range(256)), b"", b"\\x00", None]
    decode = "unhex({})" if source.dialect == "duckdb" else "decode({}, 'hex')"
    source.do('create table t(id int primary key, "at" date, b bytea, deleted_at date)')
    for key, value in enumerate(values):
        digits = "null::text" if value is None else f"'{value.hex()}'"
        source.do(f"insert into t values ({key}, '2020-01-01', {decode.format(digits)}, null)")
    target.run(JOB)
    assert target.column("select b from out order by id") == values


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_types_that_only_postgres_has(postgres, new_url, dialect):
    columns = {
        "numeric": ["1.500", "NaN", "1" * 60 + "." + "1" * 60],
        "numeric(60,30)": ["1.5"],
        "jsonb": ['{"a": 1.10}'],
        "text[]": ['{a,"b,c",NULL,"NULL"}'],
        "mood": ["glad"],
        "positive": ["5"],
        "int4range": ["[1,5)"],
        "varchar(5)": ["ab "],
    }
    postgres.do("create type mood as enum ('glad'); create domain positive int check (value > 0)")
    load(postgres, "t", columns)
    target = Warehouse(new_url(dialect), shop=postgres.url)
    target.run(JOB)
    assert texts(target, "out", columns) == texts(postgres, "t", columns)


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_types_that_only_duckdb_has(duck, new_url, dialect):
    columns = {
        "hugeint": ["170141183460469231731687303715884105727"],
        "ubigint": ["18446744073709551615"],
        "timestamp_ns": ["2026-01-01 00:00:00.123456789"],
        "varchar[]": ["[a, 'b, c', NULL, 'NULL', '', ' x', 'it\\'s']"],
        "struct(a int, b varchar)": ["{'a': 1, 'b': 'x}'}"],
        "map(varchar, double)": ["{k=0.30000000000000004}"],
        "enum('glad')": ["glad"],
    }
    load(duck, "t", columns)
    target = Warehouse(new_url(dialect), shop=duck.url)
    target.run(JOB)
    assert texts(target, "out", columns) == texts(duck, "t", columns)


def test_years_before_the_common_era(ends):
    source, target = ends
    written = {
        "postgres": ["0044-03-15 BC", "0044-03-15 11:00:00 BC", "0044-03-15 11:00:00+00 BC"],
        "duckdb": ["0044-03-15 (BC)", "0044-03-15 (BC) 11:00:00", "0044-03-15 (BC) 11:00:00+00"],
    }
    kinds = ["date", "timestamp", "timestamptz"]
    load(source, "t", {k: [v] for k, v in zip(kinds, written[source.dialect], strict=True)})
    target.run(JOB)
    assert list(texts(target, "out", kinds)[0]) == written[target.dialect]


def test_numbers_of_any_size_go_into_the_users_decimal_if_they_fit(postgres, duck):
    load(postgres, "t", {"numeric": ["1.5", "100", "2.000", "0.125"]})
    target = Warehouse(duck.url, shop=postgres.url)
    target.do("create table out(c0 decimal(9, 2))")
    assert "c0 differs in 1 of 5" in str(target.failure(JOB))
    assert target.run(JOB | {"condition": "id <> 3"}).row_count == 4
    assert str(target.value("select sum(c0) from out")) == "103.50"
