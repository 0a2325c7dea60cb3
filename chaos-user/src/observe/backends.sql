-- One row for each backend that holds something, or one row of nulls; each with the totals.
with clients as (
    select * from pg_stat_activity
    where backend_type = 'client backend' or backend_type is null and datid is not null and usesysid is not null
), held as (
    select l.pid, bool_or(l.locktype = 'advisory') as has_advisory,
           array_agg(distinct case
               when l.locktype = 'advisory' and l.objsubid = 1
                   then 'advisory lock ' || (l.classid::int8 << 32 | l.objid::int8)
               when l.locktype = 'advisory'
                   then format('advisory lock (%s, %s)', l.classid::int4, l.objid::int4)
               when l.mode like 'Row%' then 'rows of ' || l.relation::regclass
               else 'table ' || l.relation::regclass end) as locks
    from pg_locks l
    join clients a using (pid)
    left join pg_class c on c.oid = l.relation and a.datname = current_database()
    where l.granted
      and (l.locktype = 'advisory'
           -- Without a transaction id, it has neither written nor locked a row.
           or l.locktype = 'relation' and l.mode <> 'AccessShareLock' and coalesce(c.relkind, 'r') in ('r', 'p')
              and (l.mode not like 'Row%' or a.backend_xid is not null))
    group by l.pid
), blockers as (
    select unnest(pg_blocking_pids(pid)) as pid from clients where wait_event_type = 'Lock'
), holders as (
    select a.*, held.locks from clients a left join held using (pid)
    where a.pid <> pg_backend_pid() and a.state is not null
      -- The cells of `explore` share a server, and their agents have the same names.
      and (a.datname = current_database() or a.datname !~ '^pgchaos_cell_')
      and (held.has_advisory
           or clock_timestamp() - coalesce(a.xact_start, a.state_change) > interval '200 ms'
              and (a.state like 'idle in%' or held.locks is not null))
    order by a.state_change limit 200
)
select (select count(*) from clients),
       current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
           - coalesce(current_setting('reserved_connections', true)::int, 0),
       (select count(*) from clients where state is null and backend_type is null and datname = current_database()),
       (select count(*) from clients where state is not null and application_name <> current_setting('application_name')),
       h.pid, host(h.client_addr), h.client_port, h.application_name, h.state,
       extract(epoch from clock_timestamp() - h.backend_start),
       extract(epoch from clock_timestamp() - h.state_change),
       extract(epoch from clock_timestamp() - h.xact_start),
       left(h.query, 200), array_to_json(h.locks),
       (select count(*) from blockers b where b.pid = h.pid),
       extract(epoch from clock_timestamp()),
       -- After a crash the postmaster stays, and starts its helpers again.
       extract(epoch from coalesce((select min(backend_start) from pg_stat_activity where backend_type = 'checkpointer'),
                                   pg_postmaster_start_time()))
from (select) as one left join holders h on true
