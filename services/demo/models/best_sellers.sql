select p.product, p.orders, p.revenue, round(100 * p.revenue / c.revenue) as percent_of_category
from product_totals p
join category_totals c using (category)
