//! Statements are the agents' data, and may hold anything.

use super::mask_literals;
use crate::fuzzing::Target;

#[test]
fn masking_literals() {
    let target = Target {
        name: "literals",
        samples: &[
            "update \"a 1\" set b = 'it''s', c = E'\\'', d = $x$ $$ $x$ where e = $1 and f > -7.7e7",
            "select /* a /* b */ c */ 1 -- d\n, U&'e', x'ff', .5",
        ],
        words: "E' $$ $x$ /* */ -- '' \\' 0x",
        rounds: 5000,
    };
    target.text(|text| {
        // However the data is quoted, and whatever it holds, none of it is left.
        let plain = text.replace('\'', "''");
        let escaped = text.replace('\\', "\\\\").replace('\'', "\\'");
        let remark = text.replace(['\n', '\r'], "");
        for literal in [
            format!("'{plain}'"),
            format!("E'{escaped}'"),
            format!("$quote${text}$quote$"),
            format!("--{remark}\r'{plain}'"),
        ] {
            assert_eq!(
                mask_literals(&format!("select {literal} from t")),
                "select ? from t"
            );
        }
        let masked = mask_literals(text);
        assert!(masked.contains('"') || !masked.contains('\''), "{masked}");
        (masked.matches('?').count(), masked.matches('"').count())
    });
}
