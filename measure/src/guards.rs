//! A known pattern lies on both sides of each array, so that writes past its ends show.

/// The length of each guard. It catches an overrun by a whole tile, and keeps the array's alignment.
pub const GUARD_BYTES: usize = 64 << 10;

/// The byte that fills an array's guards. It differs between neighbours, or copying one array's guard
/// over another's would go unseen.
pub fn pattern(buffer: usize) -> u8 {
    0xa0 + (buffer % 16) as u8
}

/// The offset of the first byte of a guard that no longer holds the array's pattern.
pub fn first_change(buffer: usize, guard: &[u8]) -> Option<usize> {
    guard.iter().position(|&byte| byte != pattern(buffer))
}

/// Describes an overrun, given the first changed offset in the guard before the array and in the one after it.
pub fn describe_overrun(name: &str, before: Option<usize>, after: Option<usize>) -> Option<String> {
    let before = before.map(|at| format!("{name} was written {} bytes before its start", GUARD_BYTES - at));
    before.or(after.map(|at| format!("{name} was written past its end, from byte {at} beyond it")))
}
