"""Every column type of each database, with a maker of seeded values for each, as text."""

import random
import struct
import uuid


def one_of(*choices):
    """Each choice is a text, or a maker of texts."""

    def make(chance):
        choice = chance.choice(choices)
        return choice(chance) if callable(choice) else choice

    return make


def integer(bits, signed=True):
    low, high = (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1) if signed else (0, 2**bits - 1)
    return one_of(str(low), str(high), lambda chance: str(chance.randint(low, high)))


def digits(chance, count):
    return "".join(chance.choices("0123456789", k=count))


def decimal(whole, fraction):
    return lambda c: f"{c.choice(['', '-'])}{digits(c, whole)}.{digits(c, fraction)}"


def floating(code):
    def any_bits(chance):
        return repr(struct.unpack(code, chance.randbytes(struct.calcsize(code)))[0])

    return one_of("NaN", "Infinity", "-Infinity", "19.99", "0.3", any_bits, any_bits, any_bits)


def day(chance):
    return f"{chance.randint(1700, 2200)}-{chance.randint(1, 12):02}-{chance.randint(1, 28):02}"


def clock(places):
    def make(chance):
        seconds = f"{chance.randrange(24):02}:{chance.randrange(60):02}:{chance.randrange(60):02}"
        return f"{seconds}.{digits(chance, places)}" if places else seconds

    return make


def moment(places, zone=""):
    return lambda chance: f"{day(chance)} {clock(places)(chance)}{zone}"


def interval(chance):
    months, days = chance.choice([0, 0, 12, -5]), chance.choice([0, 3, -400])
    return f"{months} months {days} days {chance.randint(-(10**9), 10**9)} microseconds"


def text(chance):
    return "".join(chance.choices("ab ,;\"'\\\r\n\t=-é🙂{}%", k=chance.randrange(6)))


ENDS = ("infinity", "-infinity")
SHARED = {
    "boolean": one_of("true", "false"),
    "smallint": integer(16),
    "integer": integer(32),
    "bigint": integer(64),
    "decimal(9,2)": decimal(7, 2),
    "decimal(38,18)": decimal(20, 18),
    "real": floating("f"),
    "float8": floating("d"),
    "text": text,
    "date": one_of(*ENDS, "12345-06-07", "0001-01-01", day, day),
    "timestamp": one_of(*ENDS, "12345-06-07 01:02:03", moment(6), moment(0)),
    "timestamptz": one_of(*ENDS, "9999-12-31 23:59:59.999999+00", moment(6, "+05:45")),
    "time": one_of("24:00:00", clock(6), clock(0)),
    "timetz": one_of("01:02:03+05:30:15", "01:02:03.5-05", "23:00:00+00"),
    "interval": one_of("1 year", "-90 minutes", "0 days", interval, interval),
    "uuid": lambda chance: str(uuid.UUID(int=chance.getrandbits(128))),
    "json": one_of('{"a": 1.10}', "[123456789012345678901234567890]", '"x"'),
    "mood": one_of("sad", "glad", "mad"),
    "bit(3)": one_of("101", "000"),
}
TYPES = {
    "duckdb": SHARED
    | {
        "tinyint": integer(8),
        "utinyint": integer(8, signed=False),
        "usmallint": integer(16, signed=False),
        "uinteger": integer(32, signed=False),
        "ubigint": integer(64, signed=False),
        "hugeint": integer(128),
        "uhugeint": integer(128, signed=False),
        "bignum": lambda chance: "1" + digits(chance, 60),
        "timestamp_s": moment(0),
        "timestamp_ms": moment(3),
        "timestamp_ns": one_of("infinity", moment(9), moment(0)),
        "timestamptz_ns": moment(9, "+00"),
        "time_ns": clock(9),
        "blob": one_of("", r"\x00\xFF", "abc"),
        "integer[]": one_of("[]", "[1, NULL]", "[2]"),
        "real[2]": one_of("[19.99, NULL]", "[0.3, 1]"),
        "struct(a real, b date)": one_of("{'a': 19.99, 'b': infinity}", "{'a': 1, 'b': NULL}"),
        "map(text, interval)": one_of("{k=1 year}", "{}"),
        "union(a text, b interval)": one_of("x", "y"),
        "geometry": one_of("POINT (1 2)", "POINT (0.1 3)"),
    },
    "postgres": SHARED
    | {
        "numeric": one_of("NaN", "Infinity", "1.500", decimal(50, 50)),
        "money": decimal(5, 2),
        "char(4)": one_of("a", "abcd"),
        "varchar(9)": text,
        "bytea": one_of("", r"\x00ff", "abc"),
        "jsonb": one_of('{"a": 1.10}', "[1]"),
        "xml": one_of("<a>1</a>", "<b/>"),
        "varbit": one_of("1", "0110"),
        "inet": one_of("10.0.0.1", "9.0.0.1/8", "::ffff:1.2.3.4"),
        "cidr": one_of("10.0.0.0/8", "9.1.0.0/16"),
        "macaddr": one_of("08:00:2b:01:02:03"),
        "macaddr8": one_of("08:00:2b:01:02:03:04:05"),
        "oid": integer(32, signed=False),
        "pg_lsn": one_of("16/B374D848", "2/0"),
        "int4range": one_of("[1,5)", "empty", "(,3]"),
        "tstzrange": one_of("[2026-01-01,infinity)", "(,)"),
        "nummultirange": one_of("{[1.50,2),[3,4]}", "{}"),
        "tsvector": one_of("a:1 b", "c"),
        "tsquery": one_of("a & b", "c"),
        "point": one_of("(0.1,2)"),
        "box": one_of("(2,2),(0,0)"),
        "circle": one_of("<(1,2),3>"),
        "polygon": one_of("((0,0),(1,1),(1,0))"),
        "integer[]": one_of("{}", "{1,NULL}", "{{1},{2}}", "[0:1]={1,2}"),
        "pair": one_of("(1,a)", '(2,"b c")'),
    },
}
_OWN_TYPES = {
    "duckdb": "create type mood as enum ('sad', 'glad', 'mad')",
    "postgres": "create type mood as enum ('sad', 'glad', 'mad');"
    " create type pair as (a int, b text)",
}


def fill_with_every_type(db, seed, rows=12):
    """Makes the table `t`, with a column for each type. Returns the columns' types by name."""
    chance, makers = random.Random(seed), TYPES[db.dialect]
    columns = {f"c{index}": type for index, type in enumerate(makers)}
    lines = [
        ", ".join("null" if row == 0 else f"$v${make(chance)}$v$" for make in makers.values())
        for row in range(rows)
    ]
    db.do(f"""{_OWN_TYPES[db.dialect]};
        create table t({", ".join(f"{name} {type}" for name, type in columns.items())},
            id int primary key, placed date default '2020-01-01', deleted_at date);
        {";".join(_insert(columns, line, row) for row, line in enumerate(lines))}""")
    return columns


def _insert(columns, line, row):
    return f"insert into t({', '.join(columns)}, id) values ({line}, {row})"
