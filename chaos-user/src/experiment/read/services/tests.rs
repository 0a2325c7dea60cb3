use crate::experiment::Plan;
use crate::experiment::tests::{plan, refusal};
use crate::test_table::cases;

fn file(services: &str, fault: &str) -> String {
    format!("target.pid = 7\nservices = {{ {services} }}\nfault = [{{ {fault} }}]")
}

#[test]
fn a_fault_finds_its_service_by_name_or_by_address() {
    for (service, shown, count) in [
        ("'llm'", "error 500 request on llm", 2),
        ("'API.test:443'", "error 500 request on llm", 2),
        ("6379", "error 500 request on bus", 2),
        ("'[::1]:80'", "error 500 request on [::1]:80", 3),
        ("'Database'", "error 57P01", 2),
    ] {
        let fault = format!("kind = 'error', service = {service}");
        let plan = plan(&file("llm = 'api.test:443', bus = 6379", &fault));
        assert_eq!(plan.faults[0].to_string(), shown);
        assert_eq!(plan.services.len(), count);
        let stored = serde_json::to_string(&plan).unwrap();
        assert_eq!(serde_json::from_str::<Plan>(&stored).unwrap(), plan);
    }
}

#[test]
fn a_plan_stored_before_there_were_services_is_on_the_database() {
    let plan = plan(&file("", "kind = 'error'"));
    let mut stored = serde_json::to_value(&plan).unwrap();
    assert_eq!(stored["faults"][0]["sqlstate"], "57P01");
    stored.as_object_mut().unwrap().remove("services");
    let fault = stored["faults"][0].as_object_mut().unwrap();
    fault.remove("service");
    assert_eq!(serde_json::from_value::<Plan>(stored).unwrap(), plan);
}

#[test]
fn a_mistake_in_the_table_is_named() {
    let many: Vec<_> = (1..=32).map(|n| format!("s{n} = {}", 8000 + n)).collect();
    for (services, cause) in [
        ("git = 'example.test:22'", "--allow-ssh-port"),
        ("database = 6432", "[postgres]"),
        ("'a b' = 1", "cannot name a service"),
        ("a = 80, b = '*:80'", "`a` is at port 80 too"),
        ("a = 5432", "is the database's"),
        ("a = [80, 81]", "found a list"),
        (&many.join(", "), "the limit is 31"),
    ] {
        let said = refusal(&file(services, "kind = 'reset'"));
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_key_of_another_protocol_is_refused() {
    let table = r#"
        service = 'llm', when = 'after-commit' => for the database only
        service = 'llm', when = 'idle'         => now, request, reply or connect
        service = 'llm', sql = 'update'        => `sql` is for the database only
        service = 'llm', sqlstate = '57P01'    => use `status`
        service = 'llm', when = 'connect'      => reply to a request
        service = 'llm', after_bytes = 9       => reply to a request
        service = 'llm', status = 200          => from 400 to 599
        service = 'lm'                         => did you mean "llm"?
        service = 22                           => --allow-ssh-port
        status = 500                           => the fault is on the database"#;
    for [keys, cause] in cases(table) {
        let said = refusal(&file("llm = 443", &format!("kind = 'error', {keys}")));
        assert!(said.contains(cause), "{said}");
    }
}
