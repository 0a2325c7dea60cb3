create table tasks (id bigint primary key, state text not null default 'pending', owner text);
create table effects (task_id bigint not null, key bigint unique, at timestamptz not null default now());
create table receipts (task_id bigint primary key);

-- An agent does about 30 a second.
insert into tasks (id) select generate_series(1, 2000);
