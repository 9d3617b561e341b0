select product, category, count(*) as orders, sum(amount) as revenue
from sales
group by 1, 2
