-- One JSON object: the totals, the backends that hold something, and the clients that are new.
with clients as (
    select * from pg_stat_activity
    where backend_type = 'client backend' or backend_type is null and datid is not null and usesysid is not null
), others as (
    -- The cells of `explore` share a server, and their agents have the same names.
    select * from clients
    where pid <> pg_backend_pid() and (datname = current_database() or datname !~ '^pgchaos_cell_')
), locks as (
    select l.pid, l.virtualtransaction, l.locktype, l.mode, l.transactionid,
           case when l.locktype = 'advisory' and l.objsubid = 1
                    then 'advisory lock ' || (l.classid::int8 << 32 | l.objid::int8)
                when l.locktype = 'advisory'
                    then format('advisory lock (%s, %s)', l.classid::int4, l.objid::int4)
                when l.locktype <> 'relation' or l.mode = 'AccessShareLock' or c.relkind not in ('r', 'p')
                    then null
                when l.mode like 'Row%' then 'rows of ' || l.relation::regclass
                else 'table ' || l.relation::regclass end as name
    from pg_locks l
    left join pg_class c on c.oid = l.relation
                        and l.database = (select oid from pg_database where datname = current_database())
    where l.granted
), held as (
    select l.pid, bool_or(l.locktype = 'advisory') as has_advisory, array_agg(distinct l.name) as locks
    from locks l join others a using (pid)
    -- Without a transaction id, it has neither written nor locked a row.
    where l.name is not null and (l.mode not like 'Row%' or a.backend_xid is not null)
    group by l.pid
), blockers as (
    select unnest(pg_blocking_pids(pid)) as pid from clients where wait_event_type = 'Lock'
), holders as (
    -- With `track_activities` off, a backend has its locks and no times but its start.
    select a.*, held.locks, coalesce(a.state_change, a.backend_start) as changed
    from others a left join held using (pid)
    where a.state is not null
      and (held.has_advisory
           or clock_timestamp() - coalesce(a.xact_start, a.state_change, a.backend_start) > interval '200 ms'
              and (a.state like 'idle in%' or held.locks is not null))
), strangers as (
    select * from others where application_name is distinct from current_setting('application_name')
)
select json_build_object(
    'connections', (select count(*) from clients),
    'slots', current_setting('max_connections')::int - current_setting('superuser_reserved_connections')::int
             - coalesce(current_setting('reserved_connections', true)::int, 0),
    'clock', extract(epoch from clock_timestamp()),
    -- After a crash the postmaster stays, and starts its helpers again.
    'started', coalesce((select min(backend_start) from pg_stat_activity where backend_type = 'checkpointer'),
                      pg_postmaster_start_time()),
    'database', current_database(),
    'address', coalesce(host(inet_server_addr()), '127.0.0.1'),
    'port', current_setting('port')::int,
    'hidden', (select count(*) from strangers where backend_type is null),
    'untracked', (select count(*) from strangers where state = 'disabled'),
    'open', (select json_object_agg(datname, open)
             from (select datname, count(*) as open from strangers where datname is not null group by 1) as it),
    -- Postgres 13 counts no sessions. Its commits will do, as the observer makes none.
    'begun', (select json_object_agg(datname, coalesce(to_jsonb(d) -> 'sessions', to_jsonb(xact_commit)))
              from pg_stat_database d
              where datname = current_database() or datname !~ '^(pgchaos_cell_|template[01]$)'),
    'clients', (select json_agg(json_build_object('pid', pid, 'port', greatest(client_port, 0), 'database', datname,
                                                  'backend', case when client_port < 0 then pid end,
                                                  'age', extract(epoch from clock_timestamp() - backend_start)))
                from strangers
                where client_port <> 0 and datname is not null
                  and extract(epoch from clock_timestamp() - backend_start) < $1),
    'allows_two_phase', current_setting('max_prepared_transactions') <> '0',
    'prepared', (select json_agg(json_build_object(
                     'gid', p.gid, 'database', p.database,
                     'age', extract(epoch from clock_timestamp() - p.prepared),
                     'locks', array(select distinct l.name
                                    from locks own join locks l using (virtualtransaction)
                                    where own.transactionid = p.transaction and l.pid is null and l.name is not null)))
                 from pg_prepared_xacts p
                 where p.database = current_database() and clock_timestamp() - p.prepared > interval '200 ms'),
    'holder_count', (select count(*) from holders),
    'holders', (select json_agg(json_build_object(
                    'pid', h.pid, 'host', host(h.client_addr), 'port', h.client_port,
                    'application', h.application_name, 'state', h.state,
                    'age', extract(epoch from clock_timestamp() - h.backend_start),
                    'state_age', extract(epoch from clock_timestamp() - h.changed),
                    'transaction_age', extract(epoch from clock_timestamp() - h.xact_start),
                    'statement', left(h.query, 200), 'locks', h.locks,
                    'blocks', (select count(*) from blockers b where b.pid = h.pid)))
                from (select * from holders order by changed limit 200) as h))
