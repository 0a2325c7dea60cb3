//! The place in the code that a statement names itself, in a comment of sqlcommenter's format.

use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use crate::history::{Source, shortened};

const LONGEST_VALUE: usize = 300;

/// The comment ends the statement, or else begins it.
pub fn source_in(sql: &str) -> Option<Source> {
    let sql = sql.trim().trim_end_matches(';').trim_end();
    let last = || Some(sql.strip_suffix("*/")?.rsplit_once("/*")?.1);
    let first = || Some(sql.strip_prefix("/*")?.split_once("*/")?.0);
    (last().and_then(source_of)).or_else(|| first().and_then(source_of))
}

fn source_of(comment: &str) -> Option<Source> {
    let pairs = comment.split(',').filter_map(|pair| {
        let (key, value) = pair.trim().split_once('=')?;
        let value = value.strip_prefix('\'')?.strip_suffix('\'')?;
        let value = percent_decode_str(value).decode_utf8_lossy();
        Some((key, shortened(&value, LONGEST_VALUE))).filter(|_| !value.is_empty())
    });
    let tags: HashMap<_, _> = pairs.collect();
    let tag = |keys: &[&str]| keys.iter().find_map(|key| tags.get(key)).cloned();

    // Such as `app/order.rb:12:in 'place'` from Rails, or `src/order.ts:12:5`.
    let place = tag(&["file", "source_location"]).unwrap_or_default();
    let (place, method) = place.split_once(":in ").unwrap_or((&place, ""));
    let mut parts = place.trim_start_matches("file://").split(':');
    let (file, line) = (parts.next(), parts.next().map(String::from));
    let handler = [tag(&["controller"]), tag(&["action"])]
        .into_iter()
        .flatten();
    let functions = [
        tag(&["function", "func_name"]).unwrap_or_default(),
        method.trim_matches(['`', '\'', '\\']).into(),
        Vec::from_iter(handler).join("#"),
    ];
    let file = file.filter(|it| !it.is_empty()).map(String::from);
    let source = Source {
        line: (file.as_ref()).and_then(|_| line.or(tag(&["line"]))?.parse().ok()),
        function: functions.into_iter().find(|it| !it.is_empty()),
        file,
        within: None,
    };
    (source != Source::default()).then_some(source)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_librarys_tags_give_what_they_know_and_no_more() {
        let shown = |sql| super::source_in(sql).map(|it| it.to_string());
        for (sql, expected) in [
            (
                "select 1 /*file='shop%2Forder.py',function='place',line='12'*/;",
                "shop/order.py:12 in place",
            ),
            ("/*file='src%2Fdb.ts%3A7%3A21'*/ select 1", "src/db.ts:7"),
            (
                "select 1 /*source_location='app%2Forder.rb%3A3%3Ain%20%60save%27'*/",
                "app/order.rb:3 in save",
            ),
            (
                "select 1 /*action='create',controller='orders',route='%2Fo'*/",
                "orders#create",
            ),
        ] {
            assert_eq!(shown(sql).as_deref(), Some(expected));
        }
        for sql in [
            "select 1 /*traceparent='00-ab'*/",
            "select '/*file=''a.py''*/' /* a remark */",
            "select 1",
        ] {
            assert_eq!(shown(sql), None, "{sql}");
        }
    }
}
