# ontick apply jobs.yaml
jobs:
  - id: visits
    kind: model
    published: true
    cron: "0 * * * *"
    sql: select current_date - n::int as day, 100 + n * 7 % 40 as visitors from range(14) as t(n)

  - id: visits-report
    kind: report
    after_any: [visits]
    destination: reports
    sql: select * from visits order by day

  - id: hello
    kind: task
    handler: greet
    params: {name: world}
    cron: "* * * * *"
