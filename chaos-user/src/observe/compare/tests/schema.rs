//! The objects of the schema.

use super::Program;

#[test]
fn an_object_that_is_missing_changed_or_there_twice() {
    let program = Program::new("t(a):\n{}", "", &["index t.i = (a)"]);
    assert_eq!(program.finds(""), ["Missing 1 t.i"]);
    assert_eq!(program.finds("index t.i = (b)"), ["Changed 1 t.i"]);
    assert_eq!(
        program.finds("index t.i = (a)\nindex t.i1 = (a)"),
        ["Repeated 1 t.i1"]
    );
    assert_eq!(
        program.finds("index t.i = (a)\nscratch(a, b): 1 2"),
        ["Left 1 scratch"]
    );
}

#[test]
fn a_missing_table_or_column_is_reported_once() {
    let program = Program::new("{}", "", &["t(a, b): 1 2\nindex t.i = (a)"]);
    assert_eq!(program.compare("", &[], false).written, 1);
    assert_eq!(program.finds(""), ["Missing 1 t"]);
    assert_eq!(program.finds("t(a): 1\nindex t.i = (a)"), ["Missing 1 t.b"]);
}

#[test]
fn objects_with_random_names_are_counted() {
    let program = Program::new("{}", "", &["copy_a(x):", "copy_b(x):"]);
    program.accepts("copy_c(x):");
    let two = program.compare("copy_c(x):\ncopy_d(x):", &[], false);
    assert_eq!(two.differences[0].rows[0].row, "table copy_d");
}

#[test]
fn the_literals_of_a_definition_are_masked() {
    let program = Program::new("{}", "", &["view v = select 'secret'"]);
    let comparison = program.compare("view v = select 'other', 1", &[], false);
    let row = &comparison.differences[0].rows[0];
    assert_eq!([&row.found, &row.expected], ["select ?, ?", "select ?"]);
}
