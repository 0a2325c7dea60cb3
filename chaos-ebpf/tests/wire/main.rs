//! The Postgres framing, on the host.

mod arbitrary;
mod capture;
mod commits;
mod connection;
mod counting;
mod drivers;
mod joining;
mod lists;
mod matching;
mod messages;
mod opening;
mod pipelines;
mod prepared;
mod segments;
mod sql;
mod tls;

/// The fuzz target's check, on captures with a few bytes changed and on noise made of SQL's
/// significant bytes.
#[test]
fn the_fuzz_check_holds_for_seeded_inputs() {
    const ALPHABET: &[u8] = b"'\"$-/*\\;() \n.e1a:<>?";
    for capture in capture::all() {
        let input = arbitrary::encode(
            capture
                .writes
                .iter()
                .map(|write| (write.is_request, &write.bytes[..])),
        );
        for seed in 0..40 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut input = input.clone();
            for _ in 0..seed % 8 {
                let at = random.usize(..input.len());
                input[at] = random.u8(..);
            }
            arbitrary::check(&input);
        }
    }
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let noise: Vec<u8> = (0..12)
            .map(|_| ALPHABET[random.usize(..ALPHABET.len())])
            .collect();
        arbitrary::check(&noise);
    }
}
