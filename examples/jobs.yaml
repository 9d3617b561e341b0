# Each file in models/ is a model too, and `ontick apply` finds their order from their SQL.
vars:
  min_visitors: 10

models:
  - folder: models

jobs:
  - id: visitors-check
    kind: quality
    sql: select * from daily_visitors
    rules:
      - {type: unique, column: day}
      - {type: range, column: visitors, min: "${vars.min_visitors}"}

  - id: visits-report
    kind: report
    needs: [visitors-check]
    destination: reports
    sql: select * from daily_visitors join daily_pages using (day) order by day

  - id: hello
    kind: task
    handler: greet
    params: {name: world}
    needs: [visits-report]

  - id: hourly
    kind: pipeline
    cron: "0 * * * *"
    steps: [+hello]  # hello, with all that it needs
