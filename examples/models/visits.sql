-- Made-up page views for two weeks. A real project would read its own tables here.
select current_date - (n % 14)::int as day, n % 50 as visitor, 1 + n % 7 as pages
from range(1000) as t(n)
