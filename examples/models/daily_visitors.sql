select day, count(distinct visitor) as visitors
from visits
group by day
