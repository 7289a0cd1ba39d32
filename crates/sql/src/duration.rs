use std::time::Duration;

/// Reads a length of time as PostgreSQL's settings have it, such as `5s` or `1.5 min`. A bare
/// number is of milliseconds.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let text = text.trim();
    let number = text.trim_end_matches(|own: char| own.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "us" => 1e-3,
        "" | "ms" => 1.0,
        "s" => 1e3,
        "min" => 60e3,
        "h" => 3600e3,
        "d" => 86_400e3,
        _ => return None,
    };
    let millis = (number.trim().parse::<f64>().ok()? * unit).round();
    ((0.0..=f64::from(i32::MAX)).contains(&millis)).then(|| Duration::from_millis(millis as u64))
}
