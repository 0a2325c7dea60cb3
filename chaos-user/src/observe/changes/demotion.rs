//! Turns a server's open sessions read-only, and no later ones.
//!
//! A reload gives every session the new default, except those that had a setting for their role when
//! they logged in. So all roles get one, which only new sessions see.

use anyhow::{Result, ensure};

use crate::observe::Session;

const SETTING: &str = "default_transaction_read_only";
pub const BY_HAND: &str = "ALTER SYSTEM RESET default_transaction_read_only; SELECT pg_reload_conf(); ALTER ROLE ALL RESET default_transaction_read_only";

/// Fails with what keeps this session from demoting the server, or from taking that back.
pub async fn require_possible(session: &Session) -> Result<()> {
    ensure!(
        session
            .holds("current_setting('is_superuser')::bool")
            .await?,
        "demote needs the SUPERUSER privilege, for ALTER SYSTEM and ALTER ROLE ALL, and the dsn's role lacks it. Give a superuser's dsn; or make single writes fail, with error, `severity = \"error\"` and `sqlstate = \"25006\"`"
    );
    let is_locked = "coalesce(current_setting('allow_alter_system', true), 'on') = 'off'";
    ensure!(
        !session.holds(is_locked).await?,
        "demote needs ALTER SYSTEM, and the server has allow_alter_system off"
    );
    let has_flaw = "exists (select from pg_file_settings file where error is not null
        and (name is null or name !~ '[.]' and lower(name) not in (select lower(name) from pg_settings)))";
    ensure!(
        !session.holds(has_flaw).await?,
        "demote needs the server to reload its configuration, which has an error; pg_file_settings shows it"
    );
    let is_set = format!(
        "current_setting('transaction_read_only')::bool
         or exists (select from pg_file_settings where name = '{SETTING}' and sourcefile ~ 'auto.conf$')
         or exists (select from pg_db_role_setting, unnest(setconfig) setting
                    where setrole = 0 and setdatabase = 0 and setting ~ '^{SETTING}=')"
    );
    ensure!(
        !session.holds(&is_set).await?,
        "demote cannot change {SETTING}: the server is read-only already, or ALTER SYSTEM or ALTER ROLE ALL has set it, perhaps for another run's demote"
    );
    Ok(())
}

/// The roles and databases whose own setting keeps their sessions writable.
pub async fn exempt(session: &Session) -> Result<Vec<String>> {
    let sql = format!(
        "select concat_ws(' in ', 'the role ' || nullif(setrole, 0)::regrole, 'the database ' || quote_ident(datname))
         from pg_db_role_setting left join pg_database on oid = setdatabase, unnest(setconfig) setting
         where setting ~* '^{SETTING}=(of|f|n|0)'"
    );
    session.column(&sql).await
}

/// Returns once the sessions have been told.
pub async fn begin(session: &Session) -> Result<()> {
    session
        .run(&format!("alter role all set {SETTING} = off"))
        .await?;
    session
        .run(&format!("alter system set {SETTING} = on"))
        .await?;
    reload(session).await
}

pub(super) async fn end(session: &Session) -> Result<()> {
    session
        .run(&format!("alter system reset {SETTING}"))
        .await?;
    // Until then a session that logs in needs its role's setting.
    reload(session).await?;
    session
        .run(&format!("alter role all reset {SETTING}"))
        .await?;
    Ok(())
}

/// Returns once every backend has its signal.
async fn reload(session: &Session) -> Result<()> {
    let loaded = "extract(epoch from pg_conf_load_time())::text";
    let before = format!("select {loaded}, pg_reload_conf()");
    let before = session.column(&before).await?.concat();
    (session.wait_until(&format!("{loaded} <> '{before}'"))).await?;
    // The postmaster has begun to signal the backends. It answers no login until it has finished.
    let _even_a_refusal = Session::open(&session.dsn, crate::observe::OBSERVER).await;
    Ok(())
}
