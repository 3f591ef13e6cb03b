//! Numbers with a decimal point or a decimal comma, and with their digits grouped.

use std::borrow::Cow;

/// Characters that only ever group digits.
const GROUPERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// A file's decimal mark, where its cells give it away.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct DecimalMark {
    mark: Option<char>,
    /// With no mark known, `1.234` is as unclear as `1,234`.
    doubts_points: bool,
}

/// The mark that a cell must be using, if only one reading makes sense.
fn evidence(cell: &str) -> Option<char> {
    let cell = cell.trim_start_matches(['-', '+']);
    if !cell.chars().all(|c| c.is_ascii_digit() || c == '.' || c == ',' || GROUPERS.contains(&c)) {
        return None;
    }
    let at = cell.rfind(['.', ','])?;
    let (whole, fraction) = (&cell[..at], &cell[at + 1..]);
    let mark = char::from(cell.as_bytes()[at]);
    if whole.contains(mark) {
        // A repeated mark groups digits, unless this is a date or an address.
        let grouped =
            cell.matches(mark).count() != 3 && cell.split(mark).skip(1).all(|group| group.len() == 3);
        return grouped.then_some(if mark == '.' { ',' } else { '.' });
    }
    let could_group = fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
    (!could_group).then_some(mark)
}

impl DecimalMark {
    fn known(mark: Option<char>) -> DecimalMark {
        DecimalMark { mark, doubts_points: false }
    }

    pub(crate) fn of<'a>(cells: impl Iterator<Item = &'a str>) -> DecimalMark {
        let lead: i64 = cells.filter_map(evidence).map(|mark| if mark == ',' { 1 } else { -1 }).sum();
        DecimalMark::known((lead != 0).then_some(if lead > 0 { ',' } else { '.' }))
    }

    /// For cells that should be whole numbers: unless they show otherwise, a mark in them groups digits.
    pub(crate) fn of_whole(cells: Vec<&str>) -> DecimalMark {
        let grouper = cells.iter().find_map(|cell| cell.chars().find(|c| ['.', ','].contains(c)));
        DecimalMark::of(cells.into_iter())
            .or(DecimalMark::known(grouper.map(|c| if c == '.' { ',' } else { '.' })))
    }

    pub(crate) fn or(self, other: DecimalMark) -> DecimalMark {
        DecimalMark::known(self.mark.or(other.mark))
    }

    /// For a column that a spreadsheet may have saved: beside `996`, `1.652` may well be a whole number.
    pub(crate) fn doubting<'a>(self, mut cells: impl Iterator<Item = &'a str>) -> DecimalMark {
        let has_whole = cells.any(|cell| cell.parse().is_ok_and(|whole: u16| (10..1_000).contains(&whole)));
        DecimalMark { doubts_points: self.mark.is_none() && has_whole, ..self }
    }

    /// The error is the cause, in words.
    pub(crate) fn parse(self, cell: &str) -> Result<f64, String> {
        let finite = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        if self.doubts_points && cell.contains('.') && evidence(cell).is_none() && finite(cell).is_some() {
            return Err(format!("`{cell}` could have a decimal point or a thousands separator"));
        }
        if let Some(number) = finite(cell).filter(|_| self.mark != Some(',')) {
            return Ok(number);
        }
        let not_a_number = || format!("`{cell}` is not a number");
        let text = cell.replace('−', "-");
        let mark = match evidence(&text).or(self.mark) {
            Some(mark) => mark,
            None if text.contains(',') && finite(&text.replace(',', "")).is_some() => {
                return Err(format!("`{cell}` could have a decimal comma or a thousands separator"));
            }
            None => '.',
        };
        let (whole, fraction) = text.split_once(mark).unwrap_or((&text, ""));
        let groups: Vec<&str> = whole.split(|c| c == '.' || c == ',' || GROUPERS.contains(&c)).collect();
        if groups[1..].iter().any(|group| group.len() != 3) {
            return Err(not_a_number());
        }
        let point = if text.contains(mark) { "." } else { "" };
        finite(&format!("{}{point}{fraction}", groups.concat())).ok_or_else(not_a_number)
    }
}

/// The text, with the number that it starts with in plain digits: `1,5 s` is `1.5 s`, and `10 000` is `10000`.
/// In a `whole` number a comma can only group digits. The error is the cause, in words.
pub(crate) fn with_plain_number(text: &str, whole: bool) -> Result<Cow<'_, str>, String> {
    let text = text.trim();
    let end = text.find(|c: char| !c.is_ascii_digit() && !".,".contains(c) && !GROUPERS.contains(&c));
    let number = text[..end.unwrap_or(text.len())].trim_end_matches(|c: char| !c.is_ascii_digit());
    if number.is_empty() || number.parse::<f64>().is_ok() {
        return Ok(text.into());
    }
    match DecimalMark::known(whole.then_some('.')).parse(number) {
        Ok(plain) => Ok(format!("{plain}{}", &text[number.len()..]).into()),
        Err(cause) if evidence(number).is_none() && number.matches(',').count() == 1 => Err(cause),
        Err(_) => Ok(text.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str]) -> Result<Vec<f64>, String> {
        let mark = DecimalMark::of(cells.iter().copied());
        cells.iter().map(|cell| mark.parse(cell)).collect()
    }

    #[test]
    fn other_cells_settle_what_a_comma_means() {
        assert_eq!(read(&["1,234", "0,5", "1.234,5", "2.000"]), Ok(vec![1.234, 0.5, 1234.5, 2000.0]));
        assert_eq!(
            read(&["1,234", "0.5", "1 000", "−2", "1e3"]),
            Ok(vec![1234.0, 0.5, 1000.0, -2.0, 1000.0])
        );
        assert_eq!(read(&["1.234", "2.500"]), Ok(vec![1.234, 2.5]));
    }

    #[test]
    fn what_is_ambiguous_or_no_number_is_refused() {
        assert!(read(&["1,234", "2,500"]).unwrap_err().contains("decimal comma or a thousands"));
        for cell in ["NaN", "inf", "", "1.2.3", "12 5", "5%"] {
            assert!(read(&[cell]).is_err(), "{cell}");
        }
    }
}
