select day, sum(pages) as pages
from visits
group by day
