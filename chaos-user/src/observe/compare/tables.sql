-- The tables that hold rows, each with its columns. A partition is read through its parent.
select coalesce(json_agg(json_build_object(
  'name', json_build_object('schema', n.nspname, 'name', c.relname),
  'is_partitioned', c.relkind = 'p',
  'columns', (
    select coalesce(json_agg(json_build_object(
      'name', a.attname,
      'kind', case
        when base in ('timestamp'::regtype, 'timestamptz'::regtype, 'time'::regtype, 'timetz'::regtype) then 'time'
        when base in ('float4'::regtype, 'float8'::regtype) then 'float'
        when base in ('json'::regtype, 'jsonb'::regtype) then 'json'
        when base = 'bytea'::regtype then 'bytes'
        when t.typcategory = 'B' then 'boolean'
        when t.typcategory = 'S' then 'text'
        else 'other' end,
      'is_key', coalesce(a.attnum = any (pk.conkey), false),
      'sequence', case
        when a.attidentity <> '' then (
          select min(d.objid::regclass::text) from pg_depend d
          where d.refclassid = 'pg_class'::regclass and d.refobjid = c.oid and d.refobjsubid = a.attnum
            and d.classid = 'pg_class'::regclass and d.deptype = 'i')
        when a.atthasdef then (
          select min(d.refobjid::regclass::text) from pg_attrdef def
          join pg_depend d on d.classid = 'pg_attrdef'::regclass and d.objid = def.oid
          where def.adrelid = c.oid and def.adnum = a.attnum
            and d.refclassid = 'pg_class'::regclass and d.refobjid <> c.oid) end,
      'refers_to', (
        select json_build_array(json_build_object('schema', fn.nspname, 'name', fc.relname), fa.attname)
        from pg_constraint f
        join pg_class fc on fc.oid = f.confrelid and not fc.relispartition
        join pg_namespace fn on fn.oid = fc.relnamespace
        join pg_attribute fa on fa.attrelid = fc.oid and fa.attnum = f.confkey[array_position(f.conkey, a.attnum)]
        where f.conrelid = c.oid and f.contype = 'f' order by f.conname limit 1),
      'is_cleared_on_delete', exists (
        select from pg_constraint f where f.conrelid = c.oid and a.attnum = any (f.conkey) and f.confdeltype = 'n')
    ) order by a.attnum), '[]')
    from pg_attribute a
    join pg_type t on t.oid = a.atttypid
    cross join lateral (select coalesce(nullif(t.typbasetype, 0), t.oid)::regtype) as b (base)
    where a.attrelid = c.oid and a.attnum > 0 and not a.attisdropped)
) order by n.nspname, c.relname), '[]')
from pg_class c
join pg_namespace n on n.oid = c.relnamespace
left join pg_constraint pk on pk.conrelid = c.oid and pk.contype = 'p'
where c.relkind in ('r', 'p', 'm') and c.relispopulated and not c.relispartition
  and n.nspname !~ '^pg_|^pgchaos_fault_' and n.nspname <> 'information_schema'
