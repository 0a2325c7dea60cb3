-- A row for each column of the users' tables. A partition would only repeat its parent.
select nspname, relname, pg_table_is_visible(class.oid), attname
from pg_catalog.pg_class as class
join pg_catalog.pg_namespace as namespace on namespace.oid = relnamespace
join pg_catalog.pg_attribute on attrelid = class.oid and attnum > 0 and not attisdropped
where relkind in ('r', 'p') and not relispartition
  and nspname !~ '^pg_' and nspname <> 'information_schema'
order by nspname, relname, attnum
