//! The parts of a date and a time of day, in the spellings that people use.

use jiff::fmt::strtime::BrokenDownTime;

use super::stamp::SECOND;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];

/// The date and the time of day.
pub(super) fn split_date(cell: &str) -> (&str, &str) {
    let Some(colon) = cell.find(':') else { return (cell, "") };
    let date = cell[..colon].trim_end_matches(|c: char| c.is_ascii_digit());
    // An access log joins the year to the hour with a colon.
    if colon - date.len() > 2 {
        return (&cell[..colon], &cell[colon + 1..]);
    }
    (date.strip_suffix(['T', 't']).unwrap_or(date), &cell[date.len()..])
}

pub(super) enum Fields {
    /// Year, month and day.
    Known([i16; 3]),
    /// Day and month in either order, then the year.
    Either([i16; 3]),
}

pub(super) fn date_fields(date: &str) -> Option<Fields> {
    let among = |names: &[&str], word: &str| {
        names.iter().position(|name| word.get(..3).is_some_and(|start| start.eq_ignore_ascii_case(name)))
    };
    let is_field = |word: &&str| !["", "at"].contains(word) && among(&WEEKDAYS, word).is_none();
    let mut fields = date.split([' ', '-', '/', '.', ',']).filter(is_field);
    let (a, b, c, None) = (fields.next()?, fields.next()?, fields.next()?, fields.next()) else {
        return None;
    };
    let number = |word: &str| word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse::<i16>().ok();
    let short = |word: &str| number(word).filter(|_| word.bytes().filter(u8::is_ascii_digit).count() <= 2);
    let month = |word: &str| among(&MONTHS, word).map(|index| index as i16 + 1);
    let year = |word: &str| if word.len() == 4 { number(word) } else { short(word).map(|year| year + 2000) };
    Some(match (month(a), month(b)) {
        (Some(month), _) => Fields::Known([year(c)?, month, short(b)?]),
        (_, month) if a.len() == 4 && short(a).is_none() => {
            Fields::Known([year(a)?, month.or(short(b))?, short(c)?])
        }
        (_, Some(month)) => Fields::Known([year(c)?, month, short(a)?]),
        _ => Fields::Either([short(a)?, short(b)?, year(c)?]),
    })
}

/// Nanoseconds after midnight in UTC. A time with no zone is taken as it stands.
pub(super) fn time_of_day(text: &str) -> Option<i64> {
    if text.is_empty() {
        return Some(0);
    }
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let format = if clock.matches(':').count() == 1 { "%H:%M" } else { "%H:%M:%S%.f" };
    let time = BrokenDownTime::parse(format, clock.replace(',', ".")).ok()?.to_time().ok()?;
    let rest = rest.trim().to_ascii_uppercase();
    let (hour, zone) = match rest.split_at_checked(2) {
        Some(("AM", zone)) => (time.hour() % 12, zone),
        Some(("PM", zone)) => (time.hour() % 12 + 12, zone),
        _ => (time.hour(), rest.as_str()),
    };
    let zone = zone.trim().trim_start_matches("UTC").trim_start_matches("GMT").trim_end_matches("UTC").trim();
    let offset = match zone {
        "" | "Z" => 0,
        _ => BrokenDownTime::parse("%z", format!("{:0<5}", zone.replace(':', ""))).ok()?.offset()?.seconds(),
    };
    let seconds = i64::from(hour) * 3_600 + i64::from(time.minute()) * 60 + i64::from(time.second());
    Some((seconds - i64::from(offset)) * SECOND + i64::from(time.subsec_nanosecond()))
}
