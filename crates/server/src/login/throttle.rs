//! Slows those who guess passwords.

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// An attempt that would wait longer for its turn is not judged.
const LONGEST_QUEUE: Duration = Duration::from_secs(10);
const MEMORY: Duration = Duration::from_secs(600);
const MOST_ENTRIES: usize = 10_000;

/// The recent failures of each address with each user, so that a guesser locks out nobody elsewhere.
#[derive(Default)]
pub(super) struct Throttle(HashMap<(IpAddr, u64), Record>);

struct Record {
    delay: Duration,
    /// No verdict is given sooner, so attempts in parallel gain nothing.
    next_turn: Instant,
}

impl Throttle {
    /// How long the verdict on an attempt is held back. None if there are too many to judge.
    pub(super) fn wait(
        &mut self,
        peer: IpAddr,
        user: u64,
        is_right: bool,
        now: Instant,
    ) -> Option<Duration> {
        let key = (network_of(peer), user);
        let record = self.0.get(&key).filter(|own| now < own.next_turn + MEMORY);
        let turn = record.map_or(now, |own| own.next_turn.max(now));
        if turn - now > LONGEST_QUEUE {
            return None;
        } else if is_right {
            return Some(turn - now);
        }
        let delay = record.map_or(FIRST_DELAY, |own| (own.delay * 2).min(LONGEST_DELAY));
        if self.0.len() >= MOST_ENTRIES {
            let oldest = self.0.iter().min_by_key(|(_, own)| own.next_turn);
            let oldest = oldest.map(|(key, _)| *key);
            oldest.map(|key| self.0.remove(&key));
        }
        let next_turn = turn + delay;
        self.0.insert(key, Record { delay, next_turn });
        Some(next_turn - now)
    }
}

/// Whoever has one IPv6 address has all of its /64.
fn network_of(peer: IpAddr) -> IpAddr {
    match peer {
        IpAddr::V6(address) => IpAddr::from((address.to_bits() >> 64 << 64).to_be_bytes()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn guesses_take_turns_and_slow_nobody_else() {
        let (mut throttle, now) = (Throttle::default(), Instant::now());
        let mut wait = |peer: &str, user, is_right, at| {
            let wait = throttle.wait(peer.parse().unwrap(), user, is_right, at);
            wait.map(|own| own.as_millis())
        };
        let waits: Vec<_> = (0..8).map(|_| wait("2001:db8::1", 7, false, now)).collect();
        assert_eq!(
            waits[..7],
            [100, 300, 700, 1500, 3100, 6300, 11300].map(Some)
        );
        assert_eq!(waits[7], None);
        assert_eq!(wait("2001:db8::2", 7, true, now), None);
        assert_eq!(wait("2001:db8::1", 8, true, now), Some(0));
        assert_eq!(wait("192.0.2.1", 7, true, now), Some(0));
        let later = now + Duration::from_secs(11);
        assert_eq!(wait("2001:db8::1", 7, true, later), Some(300));
        assert_eq!(wait("2001:db8::1", 7, false, later), Some(5300));
        assert_eq!(wait("2001:db8::1", 7, false, now + 2 * MEMORY), Some(100));
    }
}
