# The demo's jobs, one or more of each kind but dbt. `ontick apply` reads files like this one.

# Each .sql file there is a model, with no YAML of its own unless a job names it in `sql_file`.
models:
  - folder: models

queries:
  - id: recent-orders
    sql: select * from orders where placed_at > now() - interval 1 day

jobs:
  - id: nightly
    name: Build, check and report
    kind: pipeline
    cron: "0 2 * * *"
    time_slice: {days: 1}
    # The + brings in all that the report needs, which `apply` works out from the SQL.
    steps: [+best-sellers-report, daily-revenue, who-buys-what]

  - id: recent-orders
    name: Orders of the last day
    kind: query
    query: recent-orders
    cron: "* * * * *"

  - id: top-customers
    name: Ten best customers
    kind: query
    sql: select customer_id, count(*) as orders from orders group by 1 order by 2 desc limit 10

  - id: refunds
    name: Refunds (fails on purpose)
    kind: query
    sql: select refunded_at from orders

  - id: sales
    name: Sales
    kind: model
    published: true
    cron: "15 * * * *"
    refresh: incremental
    time_column: placed_at
    full_cron: "15 3 * * sun"
    sql_file: models/sales.sql

  - id: sales-check
    name: Sales are sound
    kind: quality
    sql: select * from sales
    rules:
      - {type: unique, column: id}
      - {type: range, column: amount, min: 0}

  - id: best-sellers-report
    name: Best sellers
    kind: report
    needs: [sales-check]
    destination: reports
    sql: select * from best_sellers order by revenue desc

  - id: daily-revenue
    name: Revenue by day
    kind: dataset
    built_on: sales
    sql: select placed_at::date as day, count(*) as orders, sum(amount) as revenue from sales group by 1

  - id: who-buys-what
    name: Customers and their products
    kind: graph
    built_on: sales
    nodes_sql: select name as id, 'customer' as kind from customers union all select name, 'product' from products
    edges_sql: |
      select c.name as source, s.product as target, sum(s.amount) as spent
      from sales s join customers c on c.id = s.customer_id
      group by 1, 2

  - id: carts
    name: Copy the shop's carts
    kind: load
    cron: "*/30 * * * *"
    source: storefront
    source_table: carts
    key: id

  - id: old-carts
    name: Archive carts after 30 days
    kind: archive
    cron: "0 2 * * *"
    source: storefront
    source_table: carts
    date_field: left_at
    keep_days: 30

  - id: orders-check
    name: A day's orders are sound
    kind: quality
    cron: "30 0 * * *"
    time_slice: {days: 1}
    back_runs: 4
    sql: select * from orders where placed_at >= ${rd} and placed_at < ${rdEnd}
    rules:
      - {type: row_count, min: 50}
      - {type: unique, column: id}
      - {type: not_null, column: customer_id}
      - {type: range, column: quantity, min: 1, max: 20}
      - {type: change, max_percent: 50}

  - id: take-order
    name: Take one more order
    kind: query
    sql: insert into orders select max(id) + 1, 1, 1, 2, now() from orders

  - id: new-orders
    name: Have orders arrived?
    kind: datagroup
    cron: "*/10 * * * *"
    sql: select max(id) from orders

  - id: country-sales
    name: Sales by country and category
    kind: report
    after_any: [new-orders]
    format: xlsx
    destination: reports
    sql: |
      select c.country, p.category, count(*) as orders, sum(o.quantity * p.price) as revenue
      from orders o
      join customers c on c.id = o.customer_id
      join products p on p.id = o.product_id
      group by 1, 2 order by 1, 2

  - id: revenue-report
    name: Revenue, last 14 days
    kind: report
    cron: "0 7 * * mon"
    format: pdf
    chart: {type: bar, x: day, y: revenue}
    destination: reports
    sql: |
      select o.placed_at::date as day, count(*) as orders, sum(o.quantity * p.price) as revenue
      from orders o join products p on p.id = o.product_id
      where o.placed_at >= current_date - 14 and o.placed_at < current_date
      group by 1 order by 1

  - id: count-reports
    name: Count the delivered reports
    kind: task
    handler: count-files
    params: {folder: reports}
    after_any: [country-sales]

  - id: list-reports
    name: List the delivered reports
    kind: command
    command: list-reports
