//! Whether an agent was at work on a connection when a fault hit it.

use std::time::Duration;

use chaos_ebpf::Event;

/// An agent that finds its socket dead sends no packet to show that it tried. So one counts as
/// trying if it has only just spoken, or did so lately and has done more than log in.
pub fn is_busy(event: &Event) -> bool {
    const JUST_NOW: Duration = Duration::from_millis(40);
    let silence = Duration::from_nanos(event.at.saturating_sub(event.last_request));
    let was_at_work =
        silence < JUST_NOW || was_lately_at_work(silence, event.numbers.data_segments_sent);
    event.awaits_reply != 0 || event.packet.is_syn() || was_at_work
}

pub fn was_lately_at_work(silence: Duration, segments_sent: u32) -> bool {
    const LATELY: Duration = Duration::from_secs(1);
    const SEGMENTS_OF_A_LOGIN: u32 = 12;
    silence < LATELY && segments_sent > SEGMENTS_OF_A_LOGIN
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;

    #[test]
    fn a_young_worker_is_busy_and_one_that_only_logged_in_is_not() {
        let after = |milliseconds: u64, segments| {
            let mut event = Event::zeroed();
            (event.at, event.numbers.data_segments_sent) = (milliseconds * 1_000_000, segments);
            is_busy(&event)
        };
        let busy = [after(15, 6), after(300, 6), after(300, 50), after(2000, 50)];
        assert_eq!(busy, [true, false, true, false]);
    }
}
