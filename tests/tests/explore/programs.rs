//! Programs that are not ours, each at the statement where it breaks.
//! `cargo xtask bench explore-programs` and `explore-shops` make their whole maps.

use pgchaos_tests::programs::{
    CELERY, DJANGO, DJANGO_SUITE, FASTAPI_SERVER, LANGGRAPH, LANGGRAPH_WITH_KEY,
};

#[test]
fn djangos_migrate_cannot_resume() {
    let django = DJANGO.copy();
    django
        .explore("--runs 1 --only 'create table auth_permission'")
        .finish()
        .exits(1)
        .says(r#"relation "auth_permission" already exists"#);
    assert_eq!(
        django.exploration.findings(),
        ["cannot-resume".into()].into()
    );
}

#[test]
fn langgraph_repeats_a_call_unless_it_has_an_idempotency_key() {
    let cut =
        "name = 'cut'\nduration = '60s'\nbaseline = '0s'\n[compare]\n[[fault]]\nkind = 'reset'
        when = 'before-statement'\nsql = 'insert into checkpoint_writes'\nskip = 3\ntimes = 1";
    let (plain, keyed) = (LANGGRAPH.copy(), LANGGRAPH_WITH_KEY.copy());
    plain.run(cut).finish().exits(1).says("was sent 2 times");
    assert_eq!(plain.exploration.pgchaos.findings(), ["repeated-call"]);
    keyed.run(cut).finish().exits(0);
}

#[test]
fn celery_loses_a_task_with_the_reply_to_its_claim() {
    let celery = CELERY.copy();
    celery
        .explore("--runs 1 --kinds reset --only 'update kombu_message' --occurrences 1 --settle 3s")
        .finish()
        .exits(1)
        .says("invoices");
    assert_eq!(
        celery.exploration.findings(),
        ["missing-write".into()].into()
    );
}

#[test]
fn the_django_shops_suite_under_xdist_finds_the_double_debit_at_its_line() {
    let shop = DJANGO_SUITE.copy();
    shop.explore("--runs 1 --only 'shop_account.balance -'")
        .env("PYTEST_ADDOPTS", "-n 2 -k 'not post'")
        .finish()
        .exits(1)
        .says("django_db(transaction=True)");
    let causes = ["failed-test at shop/naive.py:26 in transfer"];
    assert_eq!(shop.exploration.causes(), causes);
}

#[test]
fn the_fastapi_shops_server_places_an_order_twice_until_it_is_mended() {
    let shop = FASTAPI_SERVER.copy();
    shop.explore(
        "--runs 1 --occurrences 1 --settle 1s --rest-after 1s --only 'insert into orders'",
    )
    .finish()
    .exits(1);
    let causes = ["duplicate-write at shop/naive.py:21 in place_order"];
    assert_eq!(shop.exploration.causes(), causes);
    let mended = shop.explore("--occurrences 1 --rest-after 1s --only 'insert into orders'");
    mended.env("SHOP_MENDED", "1").finish().exits(0);
}
