use bytemuck::Zeroable;

use super::*;
use crate::{ACK, Chance, Membership};

const SECOND: u64 = 1_000_000_000;

/// For a packet with one match at most.
fn decide(
    index: usize,
    rule: &Rule,
    counts: &RuleCounts<Counter>,
    connection: &mut Connection,
    context: &PacketContext,
) -> Decision {
    super::decide(index, rule, counts, connection, context, 1)
}

fn rule(effect: Effect, moment: Moment) -> Rule {
    Rule {
        until: 100 * SECOND,
        born_before: u64::MAX,
        hold: u64::MAX,
        probability: Chance::CERTAIN,
        loss: Chance::CERTAIN,
        times: u64::MAX,
        directions: Directions::BOTH,
        seed: 7,
        effect,
        moment,
        ..Rule::zeroed()
    }
}

fn connection(ordinal: u64) -> Connection {
    Connection::adopted(ordinal, Membership::CHOSEN, 0, false)
}

fn context(direction: Directions, moment: Moment, seq: u32, payload: u32) -> PacketContext {
    PacketContext {
        packet: Packet {
            seq,
            payload,
            direction,
            flags: ACK,
            ..Packet::zeroed()
        },
        cookie: 1,
        active: !0,
        now: SECOND,
        moment,
        framed: 0,
    }
}

fn request() -> PacketContext {
    context(Directions::REQUEST, Moment::REQUEST, 0, 10)
}

fn reply(seq: u32, payload: u32) -> PacketContext {
    context(Directions::REPLY, Moment::NOW, seq, payload)
}

fn at(now: u64, context: PacketContext) -> PacketContext {
    PacketContext { now, ..context }
}

/// Which of `count` connections fire, when each sends one request.
fn fired(rule: &Rule, count: u64) -> Vec<u64> {
    let counts = RuleCounts::default();
    (0..count)
        .filter(|&n| decide(0, rule, &counts, &mut connection(n), &request()).firing != 0)
        .collect()
}

#[test]
fn a_blackhole_drops_only_its_direction_and_reports_a_connection_once() {
    let rule = Rule {
        directions: Directions::REPLY,
        ..rule(Effect::DROP, Moment::NOW)
    };
    let (counts, mut connection) = (RuleCounts::default(), connection(0));
    let mut step = |context| {
        let decision = decide(3, &rule, &counts, &mut connection, &context);
        (decision.action, decision.firing)
    };
    assert_eq!(step(request()), (Action::Pass, 0));
    assert_eq!(step(reply(0, 5)), (Action::Drop, 1));
    assert_eq!(step(reply(0, 5)), (Action::Drop, 0));
    assert_eq!(step(at(rule.until, reply(0, 5))), (Action::Pass, 0));
}

#[test]
fn skip_and_times_pick_exactly_those_matches() {
    let rule = Rule {
        skip: 2,
        times: 3,
        ..rule(Effect::CUT, Moment::REQUEST)
    };
    assert_eq!(fired(&rule, 10), [2, 3, 4]);
}

#[test]
fn probability_is_seeded_and_zero_never_fires() {
    for (effect, moment) in [(Effect::CUT, Moment::REQUEST), (Effect::DROP, Moment::NOW)] {
        let with = |fraction, seed| {
            fired(
                &Rule {
                    probability: Chance::of(fraction),
                    seed,
                    ..rule(effect, moment)
                },
                2000,
            )
        };
        assert_eq!(with(0.0, 1), []);
        assert_eq!(with(1.0, 1).len(), 2000);
        assert!((540..660).contains(&with(0.3, 1).len()));
        assert_eq!(with(0.3, 1), with(0.3, 1));
        assert_ne!(with(0.3, 1), with(0.3, 2));
    }
}

#[test]
fn loss_drops_its_share_of_packets() {
    let rule = Rule {
        loss: Chance::of(0.1),
        ..rule(Effect::DROP, Moment::NOW)
    };
    let (counts, mut connection) = (RuleCounts::default(), connection(0));
    let dropped = (0..10_000)
        .filter(|_| decide(0, &rule, &counts, &mut connection, &request()).action == Action::Drop)
        .count();
    assert!((900..1100).contains(&dropped), "{dropped}");
    assert_eq!(counts.firings.get(), 1);
}

#[test]
fn a_rule_takes_only_connections_born_in_its_span() {
    let rule = Rule {
        born_from: 10,
        born_before: 20,
        ..rule(Effect::DROP, Moment::NOW)
    };
    let action = |born| {
        let mut connection = Connection {
            born,
            ..connection(0)
        };
        decide(
            0,
            &rule,
            &RuleCounts::default(),
            &mut connection,
            &request(),
        )
        .action
    };
    assert_eq!(
        [9, 10, 19, 20].map(action),
        [Action::Pass, Action::Drop, Action::Drop, Action::Pass]
    );
}

#[test]
fn a_cut_outlasts_its_rule_by_the_grace_and_no_more() {
    let rule = rule(Effect::CUT, Moment::REQUEST);
    let mut connection = connection(0);
    let decision = decide(
        0,
        &rule,
        &RuleCounts::default(),
        &mut connection,
        &request(),
    );
    assert_eq!(decision.action, Action::Drop);
    assert!(connection.is_cut(rule.until));
    assert!(!connection.is_cut(rule.until + FOLLOW_UP_GRACE));
    assert!(!claim(1, &rule, &mut connection));
}

#[test]
fn a_triggered_stall_spares_acks_and_lifts_after_its_hold() {
    let rule = Rule {
        hold: SECOND,
        times: 1,
        ..rule(Effect::DIVERT, Moment::REQUEST)
    };
    let (counts, mut connection) = (RuleCounts::default(), connection(0));
    let mut step = |context| decide(0, &rule, &counts, &mut connection, &context).action;
    assert_eq!(step(reply(0, 5)), Action::Pass);
    assert_eq!(step(request()), Action::Pass);
    assert_eq!(step(reply(5, 0)), Action::Pass);
    assert_eq!(step(reply(5, 5)), Action::Divert);
    assert_eq!(step(at(2 * SECOND, reply(5, 5))), Action::Pass);
}

#[test]
fn firings_keep_their_gap() {
    let rule = Rule {
        gap: 2 * SECOND,
        ..rule(Effect::CUT, Moment::REQUEST)
    };
    let counts = RuleCounts::default();
    let firings = [1, 2, 3, 4].map(|second| {
        decide(
            0,
            &rule,
            &counts,
            &mut connection(0),
            &at(second * SECOND, request()),
        )
        .firing
    });
    assert_eq!(firings, [1, 0, 2, 0]);
}

#[test]
fn a_countdown_lands_on_the_byte_and_counts_no_byte_twice() {
    let rule = Rule {
        countdown: 150 + 1,
        ..rule(Effect::CUT, Moment::REQUEST)
    };
    let (counts, mut connection) = (RuleCounts::default(), connection(0));
    let mut step = |context| decide(0, &rule, &counts, &mut connection, &context);
    assert_eq!(step(request()), PASS);
    assert_eq!(step(reply(0, 100)), PASS);
    assert_eq!(step(reply(0, 100)), PASS);
    let landed = Decision {
        action: Action::Drop,
        firing: 1,
        due_now: 50,
        is_shared: false,
    };
    assert_eq!(step(reply(100, 100)), landed);
}

#[test]
fn a_framed_rule_trips_only_when_it_is_named() {
    let rule = Rule {
        spares_trigger: 1,
        ..rule(Effect::CUT, Moment::FRAMED)
    };
    let step = |framed| {
        decide(
            4,
            &rule,
            &RuleCounts::default(),
            &mut connection(0),
            &PacketContext {
                framed,
                ..request()
            },
        )
    };
    assert_eq!(step(!(1 << 4)), PASS);
    assert_eq!(step(1 << 4), Decision { firing: 1, ..PASS });
}

#[test]
fn a_dormant_rule_may_be_skipped() {
    let moments = [
        Moment::NOW,
        Moment::ATTEMPT,
        Moment::CONNECT,
        Moment::REQUEST,
        Moment::FRAMED,
    ];
    let mut dormant = 0;
    for effect in [Effect::CUT, Effect::DROP, Effect::DIVERT] {
        for rule in moments
            .map(|moment| rule(effect, moment))
            .iter()
            .filter(|rule| rule.is_dormant())
        {
            dormant += 1;
            for context in [request(), reply(0, 10)] {
                let (counts, mut connection) = (RuleCounts::default(), connection(0));
                assert_eq!(decide(0, rule, &counts, &mut connection, &context), PASS);
                assert_eq!(counts.matches.get(), 0);
            }
            assert!(
                !Rule {
                    countdown: 1,
                    ..*rule
                }
                .is_dormant()
            );
        }
    }
    assert_eq!(dormant, 4);
}

#[test]
fn the_same_match_fires_however_many_share_a_packet() {
    for (skip, chance) in [(100, 1.0), (0, 0.01), (30, 0.02)] {
        let rule = Rule {
            skip,
            probability: Chance::of(chance),
            ..rule(Effect::CUT, Moment::REQUEST)
        };
        let first = fired(&rule, 2000)[0];
        for matches in [1, 7, 100, 2000] {
            let (counts, mut connection) = (RuleCounts::default(), connection(0));
            let send = |packet| {
                let sent = super::decide(0, &rule, &counts, &mut connection, &request(), matches);
                (sent.firing != 0).then_some((packet, sent.is_shared))
            };
            let each = u64::from(matches);
            let expected = (first / each, !first.is_multiple_of(each));
            assert_eq!((0..2000).find_map(send), Some(expected));
        }
    }
}

#[test]
fn a_copys_data_is_counted_whether_or_not_it_waits_for_its_invitation() {
    const NOW: Moment = Moment::NOW;
    const REQUEST: Moment = Moment::REQUEST;
    let mut rule = rule(Effect::CUT, Moment::FRAMED);
    (rule.counted, rule.countdown) = (crate::Counted::COPY, 26);
    for (moments, expected) in [
        ([REQUEST, NOW, NOW], Some(5)),
        ([NOW, REQUEST, NOW], Some(5)),
        ([NOW, NOW, REQUEST], Some(5)),
        ([REQUEST, NOW, REQUEST], None),
    ] {
        let (counts, mut connection) = (RuleCounts::default(), connection(0));
        let copy = PacketContext {
            framed: 1,
            ..request()
        };
        assert_eq!(decide(0, &rule, &counts, &mut connection, &copy), PASS);
        let decisions = [0, 1, 2].map(|turn| {
            let data = context(
                Directions::REQUEST,
                moments[turn],
                10 * (turn as u32 + 1),
                10,
            );
            decide(0, &rule, &counts, &mut connection, &data)
        });
        assert_eq!(decisions[..2], [PASS; 2]);
        assert_eq!(
            (decisions[2].firing == 1).then_some(decisions[2].due_now),
            expected
        );
    }
}
