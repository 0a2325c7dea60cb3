create table tasks (
    id         bigint primary key,
    state      text not null default 'pending',
    owner      text,
    claimed_at timestamptz
);

-- A row each time that a task's work took effect: think of a payment, or an email.
create table effects (
    id              bigint generated always as identity primary key,
    task_id         bigint not null,
    agent           text not null,
    idempotency_key text unique,
    at              timestamptz not null default clock_timestamp()
);

-- An agent does under 50 a second, so ten of them have work for over a minute.
insert into tasks (id) select generate_series(1, 30000);
create index tasks_to_do on tasks (id) where state <> 'done';
analyze tasks;
