//! Times as clouds write them. A date library would be a quarter of every component.

const MINUTE_MS: i64 = 60_000;
const DAY_MS: i64 = 24 * 60 * MINUTE_MS;

/// RFC 3339 as Unix milliseconds. A time without a zone is UTC. The seconds may be left out, and
/// so may the zone's colon or minutes.
pub fn parse_time(time: &str) -> Option<u64> {
    let (date, rest) = time.split_once(['T', 't', ' '])?;
    let (clock, zone) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let local = days_since_1970(date)? * DAY_MS + millis_of_day(clock)?;
    (local - offset_minutes(zone)? * MINUTE_MS).try_into().ok()
}

/// Unix milliseconds as RFC 3339, in UTC and whole seconds.
pub fn format_time(time: u64) -> String {
    // Counted in eras of 400 years that start on 1 March, so that a leap day ends its year.
    let (days, second) = (time / 86_400_000 + 719_468, time / 1000 % 86_400);
    let (era, day) = (days / 146_097, days % 146_097);
    let year = (day - day / 1460 + day / 36_524 - day / 146_096) / 365;
    let day = day - (365 * year + year / 4 - year / 100);
    let month = (5 * day + 2) / 153;
    let day = day - (153 * month + 2) / 5 + 1;
    let (year, month) = (era * 400 + year + month / 10, (month + 2) % 12 + 1);
    let (hour, minute, second) = (second / 3600, second / 60 % 60, second % 60);
    format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}Z")
}

/// Exactly so many digits, with a value of at most `most`.
fn number(text: &str, digits: usize, most: i64) -> Option<i64> {
    let plain = text.len() == digits && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|value| plain && *value <= most)
}

fn days_since_1970(date: &str) -> Option<i64> {
    let (year, rest) = date.split_once('-')?;
    let (month, day) = rest.split_once('-')?;
    let year = number(year, 4, 9999)?;
    let leap_years_to = |year: i64| year / 4 - year / 100 + year / 400;
    let february = 28 + leap_years_to(year) - leap_years_to(year - 1);
    let months = [31, february, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let (length, before) = months.get(..number(month, 2, 12)? as usize)?.split_last()?;
    let day = number(day, 2, *length).filter(|day| *day > 0)?;
    let leap_days = leap_years_to(year - 1) - leap_years_to(1969);
    Some((year - 1970) * 365 + leap_days + before.iter().sum::<i64>() + day - 1)
}

fn millis_of_day(clock: &str) -> Option<i64> {
    let (hour, rest) = clock.split_once(':')?;
    let (minute, second) = rest.split_once(':').unwrap_or((rest, "00"));
    let (second, fraction) = second.split_once('.').unwrap_or((second, "0"));
    if fraction.is_empty() || !fraction.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let millis = fraction.bytes().zip([100, 10, 1]).map(|(it, unit)| i64::from(it - b'0') * unit);
    // Unix time has no leap second.
    let second = number(second, 2, 60)?.min(59);
    let minutes = number(hour, 2, 23)? * 60 + number(minute, 2, 59)?;
    Some(minutes * MINUTE_MS + second * 1000 + millis.sum::<i64>())
}

fn offset_minutes(zone: &str) -> Option<i64> {
    let (sign, amount) = match zone {
        "" | "Z" | "z" => return Some(0),
        _ => zone
            .strip_prefix('+')
            .map(|it| (1, it))
            .or(zone.strip_prefix('-').map(|it| (-1, it)))?,
    };
    let (hours, rest) = amount.split_at_checked(2)?;
    let minutes = if rest.is_empty() { "00" } else { rest.strip_prefix(':').unwrap_or(rest) };
    Some(sign * (number(hours, 2, 23)? * 60 + number(minutes, 2, 59)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_time_is_read() {
        for (time, later) in [
            ("2026-01-01T00:00:00Z", 0),
            ("2026-01-01t00:00:00z", 0),
            ("2026-01-01T00:00:00", 0),
            ("2026-01-01 00:00:07", 7000),
            ("2026-01-01T00:01Z", 60_000),
            ("2026-01-01T01:00:00.000+01:00", 0),
            ("2025-12-31T16:00:00.25-08:00", 250),
            ("2026-01-01T05:30:00+0530", 0),
            ("2026-01-01T02:00:00+02", 0),
            ("2026-01-01T00:00:00.1239999+00:00", 123),
            ("2026-01-01T00:00:60Z", 59_000),
        ] {
            assert_eq!(parse_time(time), Some(1_767_225_600_000 + later), "{time}");
        }
    }

    #[test]
    fn a_written_time_reads_back_as_itself() {
        assert_eq!(format_time(1_767_225_607_999), "2026-01-01T00:00:07Z");
        for time in (0..160_000).map(|step| step * 86_399_000) {
            assert_eq!(parse_time(&format_time(time)), Some(time));
        }
    }

    #[test]
    fn what_is_no_time_since_1970_is_not_read() {
        for time in [
            "",
            "2026-01-01",
            "0001-01-01T00:00:00Z",
            "1970-01-01T00:00:00+00:01",
            "2026-00-01T00:00:00Z",
            "2026-13-01T00:00:00Z",
            "2026-01-00T00:00:00Z",
            "2026-1-01T00:00:00Z",
            "+026-01-01T00:00:00Z",
            "2026-01-01T24:00:00Z",
            "2026-01-01T00:60:00Z",
            "2026-01-01T00:00:00.Z",
            "2026-01-01T00:00:00.1éZ",
            "2026-01-01T00:00:00+1é",
            "2026-01-01T00:00:00+01:",
            "2026-01-01T00:00:00Z01:00",
        ] {
            assert_eq!(parse_time(time), None, "{time}");
        }
    }

    #[test]
    fn the_days_that_exist_follow_each_other() {
        let dates = (1970..2401).flat_map(|year| {
            (1..=12).flat_map(move |month| (1..=31).map(move |day| (year, month, day)))
        });
        let read = dates.filter_map(|(y, m, d)| parse_time(&format!("{y}-{m:02}-{d:02}T00:00Z")));
        assert!(read.eq((0..157_420).map(|day| day * 86_400_000)));
        let exists = |year| parse_time(&format!("{year}-02-29T00:00Z")).is_some();
        assert_eq!([2000, 2026, 2028, 2100].map(exists), [true, false, true, false]);
    }
}
