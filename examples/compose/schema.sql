create sequence orders;
create table charges (order_id bigint not null);
create index on charges (order_id);
