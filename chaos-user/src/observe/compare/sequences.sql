select coalesce(json_object_agg(c.oid::regclass::text, json_build_object(
  'last', case when has_sequence_privilege(c.oid, 'select, usage') then pg_sequence_last_value(c.oid) end,
  'ascends', s.seqincrement > 0,
  'storage', c.relfilenode::bigint)), '{}')
from pg_sequence s join pg_class c on c.oid = s.seqrelid
where c.relpersistence <> 't'
