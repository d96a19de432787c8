//! Numbers, counts and sizes, worded for reports and messages.

/// Groups digits in threes: `1234567` becomes `1,234,567`.
pub fn grouped(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

/// Formats a number with its noun: `1 file`, `1,200 files`.
pub fn count(number: u64, thing: &str) -> String {
    format!("{} {thing}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// Formats a size in decimal units: `512 B`, `92.1 kB`, `134 MB`.
pub fn size(bytes: u64) -> String {
    let units = [("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    let mut scaled = units.into_iter().map(|(unit, size)| (bytes as f64 / size, unit));
    match scaled.find(|(number, _)| *number >= 0.9995) {
        Some((number @ ..99.95, unit)) => format!("{number:.1} {unit}"),
        Some((number, unit)) => format!("{number:.0} {unit}"),
        None => format!("{bytes} B"),
    }
}
