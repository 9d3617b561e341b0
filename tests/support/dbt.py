"""Real dbt, in an environment of its own that is made once, and a small project for it."""

import subprocess
import sys

from ontick.infra.local.programs import _once, cache_dir

PACKAGES = ("dbt-core==1.10.*", "dbt-duckdb==1.10.*")
PROJECT = {
    "dbt_project.yml": "{name: shop, profile: shop, flags: {send_anonymous_usage_stats: false}}",
    "profiles.yml": """
        shop:
          target: dev
          outputs:
            dev: {type: duckdb, path: ":memory:"}
            prod: {type: duckdb, path: ../warehouse.duckdb}
    """,
    "models/orders.sql": """
        {{ config(materialized="incremental") }}
        select n as id, n % 2 as shop, '{{ var("run_date") }}'::date as day,
            '{{ var("region", "") }}' as region
        from range(3) as t(n)
    """,
    "models/broken.sql": "select {{ env_var('TOKEN', 'nothing') }} from {{ ref('orders') }}",
    "models/after_broken.sql": "select * from {{ ref('broken') }}",
    "models/shops.sql": "select 1 as id union all select 1",
    "models/schema.yml": """
        models:
          - {name: orders, columns: [{name: id, data_tests: [unique]}]}
          - {name: shops, columns: [{name: id, data_tests: [unique]}]}
    """,
}


def dbt_program():
    def install(folder):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *PACKAGES], check=True)

    name = f"test-dbt-1.10-{sys.implementation.cache_tag}"
    return _once("dbt", cache_dir() / name, install) / "bin/dbt"


def write_project(folder):
    """Returns its entry for the worker's settings."""
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    env = {"DO_NOT_TRACK": "1"}
    return {"folder": folder.name, "program": str(dbt_program()), "target": "prod", "env": env}
