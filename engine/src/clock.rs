//! The wall clock.

/// Milliseconds since 1970.
pub(crate) fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(crate) const HOUR_MS: i64 = 3_600_000;

/// A time as RFC 3339, to the second.
pub(crate) fn shown(ms: i64) -> String {
    jiff::Timestamp::from_second(ms / 1000).map_or_else(|_| ms.to_string(), |time| time.to_string())
}
