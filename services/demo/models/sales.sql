select o.id, o.placed_at, o.customer_id, c.country, p.name as product, p.category,
       o.quantity * p.price as amount
from orders o
join customers c on c.id = o.customer_id
join products p on p.id = o.product_id
