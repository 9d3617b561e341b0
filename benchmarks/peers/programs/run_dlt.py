"""dlt copies PostgreSQL's `orders` to DuckDB, and prints the seconds and CPU seconds it took.

    python run_dlt.py BACKEND SOURCE_URL FOLDER

Tuning:
- `replace` with no key and no cursor, the least that dlt can do. Arrow goes straight to Parquet,
  so nothing is normalized row by row.
- Large chunks. `connectorx` reads the whole table into memory, and `connectorx-stream` does not.
- No telemetry, and its imports are not timed.
"""

import os
import sys
import time

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["RUNTIME__LOG_LEVEL"] = "ERROR"

import connectorx  # noqa: F401
import dlt
import duckdb
import pyarrow.parquet  # noqa: F401
from dlt.sources.sql_database import sql_table

backend, url, folder = sys.argv[1:]
os.environ["DLT_DATA_DIR"] = folder
start, cpu = time.perf_counter(), time.process_time()
orders = sql_table(
    credentials=url.replace("postgresql:", "postgresql+psycopg2:"),
    table="orders",
    backend=backend.removesuffix("-stream"),
    chunk_size=200_000,
    backend_kwargs={
        "pyarrow": {"tz": "UTC"},
        "connectorx": {"conn": url, "return_type": "arrow"},
        "connectorx-stream": {"conn": url, "return_type": "arrow_stream"},
    }[backend],
)
file = f"{folder}/warehouse.duckdb"
pipeline = dlt.pipeline(
    "shop", folder, destination=dlt.destinations.duckdb(file), dataset_name="raw"
)
pipeline.run(orders, write_disposition="replace", loader_file_format="parquet")
seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
print(seconds, cpu, *duckdb.connect(file).execute("select count(*) from raw.orders").fetchone())
