select category, sum(amount) as revenue
from sales
group by 1
