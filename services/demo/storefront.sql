-- Made-up abandoned carts, one every half hour for 100 days.
create table carts (
    id bigint primary key,
    customer_id bigint not null,
    total decimal(8, 2) not null,
    left_at timestamp not null,
    deleted_at timestamp
);

insert into carts (id, customer_id, total, left_at)
select id, 1 + hash(id, 'customer') % 400, (500 + hash(id, 'total') % 9000) / 100,
    date_trunc('second', now()::timestamp) - to_minutes(30 * (4800 - id))
from range(1, 4801) as numbers (id);
