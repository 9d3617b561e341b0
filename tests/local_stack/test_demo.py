"""`ontick demo`."""

import json
import re
from typing import get_args

import duckdb
import openpyxl
import psycopg
import pypdfium2
import pytest

from ontick.events.records import Kind
from support.up import family, living


@pytest.mark.slow(40)
def test_the_demo_runs_every_kind_of_job_apart_from_the_users_data(home):
    (home.project / "ontick.toml").write_text(
        '[connections.default]\nurl = "duckdb:///mine.duckdb"'
    )
    home.env["ONTICK_CONFIG"] = str(home.project / "ontick.toml")
    demo = home.start("demo")
    demo.wait_until(lambda: "/sign-in#token=" in demo.log)
    assert demo.log.splitlines()[-1].strip().startswith(home.addresses()["ONTICK_URL"])

    with psycopg.connect(home.addresses()["ONTICK_DATABASE_URL"]) as database:
        query = "select job_id, kind, trigger, status from ontick.run_history"
        runs = database.execute(query).fetchall()
    succeeded = {kind for _, kind, _, status in runs if status == "succeeded"}
    assert succeeded == set(get_args(Kind)) - {"dbt"}
    assert {
        ("recent-orders", "query", "schedule", "succeeded"),
        ("top-customers", "query", "manual", "succeeded"),
        ("refunds", "query", "manual", "failed"),
        ("daily-revenue", "dataset", "cascade", "succeeded"),
        ("best_sellers", "model", "step", "succeeded"),
        ("best-sellers-report", "report", "step", "succeeded"),
        ("country-sales", "report", "after", "succeeded"),
    } <= set(runs)
    assert runs.count(("orders-check", "quality", "backfill", "succeeded")) == 4
    assert re.search(r"refunds .* Failed .*refunded_at", demo.log)

    # What the demo suggests works, with no settings.
    del home.env["ONTICK_CONFIG"]
    assert "sales" in {job["job_id"] for job in json.loads(home.cli("jobs", "--json"))}
    assert "best_sellers" in home.cli("runs", "nightly")
    home.cli("why", "recent-orders")
    assert ".xlsx" in home.cli("logs", "list-reports")

    processes = family(demo)
    assert demo.stop(90) == 0
    assert living(processes) == []
    assert [path.name for path in home.project.iterdir()] == ["ontick.toml"]
    assert [path.name for path in home.data.iterdir()] == ["demo"]

    shop = home.data / "demo/shop"
    pdf, xlsx = (next(shop.glob(f"reports/*.{kind}")) for kind in ("pdf", "xlsx"))
    assert "Revenue" in pypdfium2.PdfDocument(pdf)[0].get_textpage().get_text_range()
    assert ("Brazil", "Coffee") in [row[:2] for row in openpyxl.load_workbook(xlsx).active.values]
    with duckdb.connect(shop / "storefront.duckdb") as storefront:
        (marked,) = storefront.execute("select count(deleted_at) from carts").fetchone()
    with duckdb.connect(shop / "warehouse.duckdb") as warehouse:
        assert warehouse.execute("select count(*) from old_carts").fetchone() == (marked,) != (0,)


@pytest.mark.soak
def test_the_demo_can_run_in_another_folder_and_exit(home):
    assert "/sign-in#token=" in home.cli("demo", "--exit", "--data", "elsewhere")
    assert list(home.project.glob("elsewhere/demo/shop/reports/*.pdf"))


def test_the_demo_never_empties_a_folder_that_is_not_its_own(home):
    kept = home.data / "demo/shop/notes.txt"
    kept.parent.mkdir(parents=True)
    kept.write_text("mine")
    assert "not the demo's" in home.cli("demo", "--exit", expect=1)
    assert kept.read_text() == "mine"
