//! The example shops, by their suites and under load: each bug at its line, and none once mended.

use pgchaos_tests::programs::{self, Program};

use crate::Benchmark;
use crate::explore::{maps, tally};
use crate::programs::has_failing_repros;

pub const SHOPS: Benchmark = Benchmark {
    name: "explore-shops",
    is_quick: false,
    run: || tally(BUGS.map(|(shop, finding, lines)| is_judged_rightly(&shop, finding, lines))),
};

/// 200 tests, which reach 50 distinct writes.
pub const SUITE: Benchmark = Benchmark {
    name: "explore-suite",
    is_quick: false,
    run: || {
        let copy = programs::LARGE_SUITE.copy();
        let exploration = &copy.exploration;
        let is_whole = maps("large", exploration, copy.explore(""), &["failed-test"]);
        let (causes, left) = (exploration.causes(), exploration.all("left").len());
        let statements = exploration.all("statements").into_iter();
        let writes = statements.filter(|it| it["role"] == "write" && it["tried"] != 0);
        let (tests, writes) = (&exploration.map()["tests"]["passed"], writes.count());
        println!("  {tests} tests, {writes} writes cut, {left} cells left: {causes:?}");
        let expected = ["failed-test at store/services.py:46 in <lambda>"];
        tally([is_whole, left == 0, writes == 50, causes == expected])
    },
};

/// With the first write of `place_order` and of `transfer`.
const BUGS: [(Program, &str, [u32; 2]); 4] = [
    (programs::DJANGO_SUITE, "failed-test", [15, 26]),
    (programs::DJANGO_SERVER, "duplicate-write", [15, 26]),
    (programs::FASTAPI_SUITE, "failed-test", [21, 32]),
    (programs::FASTAPI_SERVER, "duplicate-write", [21, 32]),
];

fn is_judged_rightly(shop: &Program, finding: &str, [order, debit]: [u32; 2]) -> bool {
    let (buggy, mended) = (shop.copy(), shop.copy());
    let is_whole = maps(shop.name, &buggy.exploration, buggy.explore(""), &[finding]);
    let causes = buggy.exploration.causes();
    let expected = [(order, "place_order"), (debit, "transfer")];
    let expected =
        expected.map(|(line, name)| format!("{finding} at shop/naive.py:{line} in {name}"));
    let repeats = has_failing_repros(&buggy);
    let call = mended.explore("").env("SHOP_MENDED", "1");
    let holds = maps("  mended", &mended.exploration, call, &[]);
    is_whole && causes == expected && repeats && holds && mended.exploration.map()["exit"] == 0
}
