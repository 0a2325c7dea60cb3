-- What lets one backend be made to raise an error. NAME is the schema, and ERRORS has a row for each fault.
create schema NAME;
grant usage on schema NAME to public;

-- A backend is to raise while pgchaos holds the advisory lock of the fault and its PID. It waits for
-- that lock first, which shows pgchaos that it got here. So nothing is raised once pgchaos is gone.
create function NAME.raise_if_due(at_commit boolean) returns void
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  fault record;
begin
  for fault in select * from (values ERRORS) errors (key, is_at_commit, code, message) where is_at_commit = at_commit loop
    if not (pg_try_advisory_lock_shared(fault.key, pg_backend_pid())
            and pg_advisory_unlock_shared(fault.key, pg_backend_pid())) then
      perform pg_advisory_xact_lock_shared(fault.key, pg_backend_pid());
      raise exception using errcode = fault.code, message = fault.message;
    end if;
  end loop;
end $$;

-- The planner works out a table's statistics expressions for each query on it, so this reaches reads.
create function NAME.on_planning() returns int immutable language plpgsql as $$
begin
  perform NAME.raise_if_due(false);
  return 0;
end $$;

-- A deferred trigger on the user's own tables would keep a transaction from altering them.
create unlogged table NAME.commits ();
grant select, insert on NAME.commits to public;
create function NAME.on_commit() returns trigger language plpgsql as $$
begin
  perform pg_catalog.set_config('NAME.awaits_commit', '', true);
  perform NAME.raise_if_due(true);
  return null;
end $$;
create constraint trigger NAME after insert on NAME.commits
initially deferred for each row execute function NAME.on_commit();

create function NAME.await_commit() returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if AT_COMMITS and current_setting('NAME.awaits_commit', true) is distinct from 'yes' then
    perform set_config('NAME.awaits_commit', 'yes', true);
    insert into NAME.commits default values;
  end if;
end $$;

create function NAME.on_write() returns trigger language plpgsql as $$
begin
  perform NAME.raise_if_due(false);
  perform NAME.await_commit();
  return null;
end $$;

create function NAME.uncovered() returns setof oid language sql set search_path = pg_catalog, pg_temp as $$
  select c.oid from pg_class c join pg_namespace n on n.oid = relnamespace
  where relkind in ('r', 'p') and nspname !~ '^pg_|^pgchaos_fault_|^information_schema$'
    and not exists (select from pg_trigger where tgrelid = c.oid and tgname = 'NAME')
    and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e')
$$;

create function NAME.cover(relation oid) returns void language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if not pg_has_role((select relowner from pg_class where oid = relation), 'usage') then
    raise insufficient_privilege using message = 'only its owner could drop the trigger again';
  end if;
  -- Whoever drops the schema cannot see this trigger until it is committed, and so must wait for that.
  lock table NAME.commits in row exclusive mode;
  execute format('create trigger NAME before insert or update or delete or truncate on %s
    for each statement execute function NAME.on_write()', relation::regclass);
  if AT_STATEMENTS and current_setting('server_version_num')::int >= 140000 then
    execute format('create statistics %s.NAME_%s on (NAME.on_planning()) from %s',
      case when has_schema_privilege('NAME', 'create') then 'NAME'
        else (select relnamespace::regnamespace::text from pg_class where oid = relation) end,
      relation, relation::regclass);
  end if;
end $$;

create function NAME.on_ddl() returns event_trigger language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  if tg_event = 'ddl_command_start' then
    perform NAME.raise_if_due(false);
    return;
  end if;
  perform NAME.await_commit();
  if tg_tag in ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA') then
    begin
      perform NAME.cover(objid) from pg_event_trigger_ddl_commands()
      where classid = 'pg_class'::regclass and not in_extension and objid in (select NAME.uncovered());
    exception when others then
      -- The user's statement must not fail for this. A match on that table is let pass, with a note.
      null;
    end;
  end if;
end $$;

grant execute on all functions in schema NAME to public;

do $$
begin
  create event trigger NAME_start on ddl_command_start execute function NAME.on_ddl();
  create event trigger NAME_end on ddl_command_end execute function NAME.on_ddl();
exception when insufficient_privilege then
  null;
end $$;
