-- The schema, an object a row. `shape` may always be shown; `text` may hold literals.
-- What an extension brings is left to the extension's version. The objects of users begin at oid 16384.
with spaces as (
  select oid, nspname::text from pg_namespace
  where nspname !~ '^pg_|^pgchaos_fault_' and nspname <> 'information_schema'
), members as (
  select classid, objid from pg_depend
  where refclassid = 'pg_extension'::regclass and deptype = 'e'
), relations as (
  select c.oid, nspname, relname::text, relkind, relispartition, relispopulated, relpersistence,
    relrowsecurity, pg_get_expr(relpartbound, c.oid) as bound
  from pg_class c join spaces n on n.oid = relnamespace
  where relkind in ('r', 'p', 'm', 'v', 'f', 'S', 'c')
    and ('pg_class'::regclass::oid, c.oid) not in (select * from members)
), objects (kind, path, detail, shape, text) as (
  select 'schema', array[nspname], '', '', '' from spaces
  union all
  select 'extension', array[extname::text], '', extversion, '' from pg_extension where extname <> 'plpgsql'
  union all
  select case relkind when 'v' then 'view' when 'm' then 'view' when 'c' then 'type' else 'table' end,
    array[nspname, relname], '',
    concat_ws(', ', case when relkind = 'm' then 'materialized' end,
      case when not relispopulated then 'not populated' end,
      case when relpersistence = 'u' then 'unlogged' end,
      case when relrowsecurity then 'row security' end),
    coalesce(case when relkind in ('v', 'm') then pg_get_viewdef(oid)
      when relkind = 'p' then pg_get_partkeydef(oid) end, '') || coalesce(bound, '')
  from relations where relkind <> 'S' and not relispartition
  union all
  select 'partition', array[root.nspname, root.relname, r.relname], '', '', r.bound
  from relations r join relations root on root.oid = pg_partition_root(r.oid)
  where r.relispartition
  union all
  select 'column', array[nspname, relname, attname::text], '',
    concat_ws(' ', format_type(atttypid, atttypmod), case when attnotnull then 'not null' end,
      case when attidentity <> '' then 'identity' end),
    coalesce('default ' || pg_get_expr(adbin, adrelid), '')
  from relations r join pg_attribute on attrelid = r.oid
  left join pg_attrdef on adrelid = attrelid and adnum = attnum
  where relkind in ('r', 'p', 'f', 'c') and not relispartition and attnum > 0 and not attisdropped
  union all
  select 'constraint', array[nspname, relname, conname::text], '', '', pg_get_constraintdef(k.oid)
  from relations r join pg_constraint k on conrelid = r.oid
  where conparentid = 0 and conislocal and (contype not in ('n', 't') or not convalidated)
  union all
  select 'index', array[nspname, r.relname, i.relname::text], '',
    concat_ws(' ', case when not indisvalid then 'INVALID' end, case when indisunique then 'UNIQUE' end),
    substring(pg_get_indexdef(i.oid) from ' (USING .*)')
  from relations r join pg_index on indrelid = r.oid join pg_class i on i.oid = indexrelid
  where not i.relispartition
    and i.oid not in (select conindid from pg_constraint where contype in ('p', 'u', 'x'))
  union all
  select 'sequence', coalesce((
      select array[o.nspname, o.relname, r.relname] from pg_depend d join relations o on o.oid = d.refobjid
      where d.classid = 'pg_class'::regclass and d.objid = r.oid and d.refclassid = 'pg_class'::regclass
      limit 1), array[nspname, relname]), '',
    format('%s from %s to %s by %s%s', seqtypid::regtype, seqmin, seqmax, seqincrement,
      case when seqcycle then ', cycling' end), ''
  from relations r join pg_sequence on seqrelid = r.oid
  union all
  select 'trigger', array[nspname, relname, tgname::text], '',
    case when tgenabled = 'D' then 'disabled' else '' end, pg_get_triggerdef(t.oid)
  from relations r join pg_trigger t on tgrelid = r.oid
  where not tgisinternal and not relispartition and tgname !~ '^pgchaos_fault_'
  union all
  select 'policy', array[nspname, relname, polname::text], '', polcmd::text,
    concat_ws(' ', pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
  from relations r join pg_policy on polrelid = r.oid
  union all
  select 'function', array[nspname, proname::text], '(' || pg_get_function_identity_arguments(p.oid) || ')',
    case when prokind <> 'a' then
      'digest ' || left(encode(sha256(convert_to(pg_get_functiondef(p.oid), 'UTF8')), 'hex'), 12) else '' end, ''
  from pg_proc p join spaces n on n.oid = pronamespace
  where p.oid >= 16384 and ('pg_proc'::regclass::oid, p.oid) not in (select * from members)
  union all
  select case typtype when 'e' then 'enum' else 'type' end, array[nspname, typname::text], '',
    case when typtype = 'd' then format_type(typbasetype, typtypmod) else '' end,
    concat((select string_agg(quote_literal(enumlabel), ', ' order by enumsortorder) from pg_enum where enumtypid = t.oid),
      (select string_agg(pg_get_constraintdef(oid), ' ' order by conname) from pg_constraint where contypid = t.oid))
  from pg_type t join spaces n on n.oid = typnamespace
  where typtype in ('e', 'd', 'r') and ('pg_type'::regclass::oid, t.oid) not in (select * from members)
)
select coalesce(json_agg(json_build_object('kind', kind, 'path', path, 'detail', detail,
  'shape', coalesce(shape, ''), 'text', coalesce(text, ''))), '[]')
from objects
