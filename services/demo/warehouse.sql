-- Made-up sales for the last 60 days. Hashes stand in for chance, so each demo looks the same.
create table products as
select row_number() over () as id, name, category, price::decimal(8, 2) as price
from (values
    ('Espresso beans', 'Coffee', 14.50), ('Filter blend', 'Coffee', 11.00),
    ('Decaf', 'Coffee', 12.25), ('Sencha', 'Tea', 9.80), ('Assam', 'Tea', 7.40),
    ('Rooibos', 'Tea', 6.90), ('Hand grinder', 'Equipment', 48.00),
    ('Kettle', 'Equipment', 62.00), ('Paper filters', 'Equipment', 4.20),
    ('Stoneware mug', 'Tableware', 16.00), ('Teapot', 'Tableware', 34.50)
) as catalogue (name, category, price);

create table customers as
select id, 'Customer ' || id as name,
    ['Brazil', 'Germany', 'India', 'Japan', 'Kenya'][(1 + hash(id, 'country') % 5)::int] as country
from range(1, 401) as numbers (id);

create table orders as
select id,
    (1 + hash(id, 'customer') % 400)::bigint as customer_id,
    (1 + hash(id, 'product') % 11)::bigint as product_id,
    (1 + hash(id, 'quantity') % 3)::int as quantity,
    -- The shop is growing: recent days have more orders.
    date_trunc('second', now()::timestamp)
        - to_seconds((5184000 * (1 - pow(id / 12000, 0.8)))::bigint) as placed_at
from range(1, 12001) as numbers (id);
