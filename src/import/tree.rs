//! YAML and JSON as one tree, in which every value remembers its line.

use std::cell::Cell;
use std::fmt;
use std::io::Read;
use std::ops::RangeInclusive;

use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

use crate::error::{Error, Origin, Result};
use crate::units::{Time, parse_number};
use crate::words::{amount, shortened};

#[derive(Clone)]
pub(super) struct Item {
    /// As written. An item of a list has the list's key.
    pub(super) key: String,
    pub(super) line: usize,
    pub(super) value: Value<Item>,
    pub(super) source: Origin,
}

#[derive(Clone)]
pub(super) enum Value<T> {
    Null,
    /// These formats take "5" for 5, so numbers and flags are text too.
    Text(String),
    List(Vec<T>),
    Table(Vec<T>),
}

/// Keys match whatever their case and separators: `num_retries`, `numRetries` or `num-retries`.
pub(super) fn same_key(a: &str, b: &str) -> bool {
    fn letters(key: &str) -> impl Iterator<Item = u8> {
        key.bytes().filter(|byte| !b"_-".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

impl Item {
    /// A list of the file's documents.
    pub(super) fn parse(source: &Origin) -> Result<Item> {
        let text = source.text();
        let documents = match text.trim_start().starts_with(['{', '[']).then(|| json(source)) {
            Some(Ok(document)) => vec![document],
            // YAML may start with a bracket too.
            Some(Err(error)) => yaml(source).map_err(|_| error)?,
            None => yaml(source)?,
        };
        Ok(Raw { key: None, line: 1, value: Value::List(documents) }.into_item("", source))
    }

    pub(super) fn is(&self, key: &str) -> bool {
        same_key(&self.key, key)
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    pub(super) fn children(&self) -> &[Item] {
        if let Value::List(items) | Value::Table(items) = &self.value { items } else { &[] }
    }

    pub(super) fn entries(&self) -> &[Item] {
        if let Value::Table(entries) = &self.value { entries } else { &[] }
    }

    /// The last of repeated keys wins, and a null is as good as absent.
    pub(super) fn get(&self, key: &str) -> Option<&Item> {
        self.entries().iter().rfind(|entry| entry.is(key)).filter(|entry| !entry.is_null())
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub(super) fn at(&self, path: &[&str]) -> Option<&Item> {
        path.iter().try_fold(self, |item, key| item.get(key))
    }

    /// The outermost items that pass the test, at any depth.
    pub(super) fn find(&self, test: fn(&Item) -> bool) -> Vec<&Item> {
        if test(self) {
            vec![self]
        } else {
            self.children().iter().flat_map(|child| child.find(test)).collect()
        }
    }

    /// A key's text, for naming things.
    pub(super) fn label(&self, key: &str) -> Option<&str> {
        self.get(key)?.text().ok().filter(|text| !text.is_empty())
    }

    pub(super) fn maybe<'a, T>(
        &'a self,
        key: &str,
        read: impl FnOnce(&'a Item) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub(super) fn need(&self, key: &str) -> Result<&Item> {
        self.get(key).ok_or_else(|| {
            self.error(format!("it needs `{key}`"), format!("add `{key}`, which has no default"))
        })
    }

    pub(super) fn table(&self) -> Result<&Item> {
        if let Value::Table(_) = self.value {
            Ok(self)
        } else {
            Err(self.is_not("a table", "its settings under it"))
        }
    }

    /// The tables in the list under `key`, if there is one.
    pub(super) fn tables(&self, key: &str) -> Result<Vec<&Item>> {
        self.list(key)?.iter().map(Item::table).collect()
    }

    pub(super) fn list(&self, key: &str) -> Result<&[Item]> {
        match self.get(key) {
            None => Ok(&[]),
            Some(Item { value: Value::List(items), .. }) => Ok(items),
            Some(other) => Err(other.is_not("a list", "its items in [ ], or each after a dash")),
        }
    }

    pub(super) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) => Ok(text.trim()),
            // Protobuf's wrapper for a single value.
            Value::Table(entries) if entries.len() == 1 && entries[0].is("value") => entries[0].text(),
            _ => Err(self.is_not("a single value", "one value")),
        }
    }

    pub(super) fn flag(&self) -> Result<bool> {
        match self.text()?.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(true),
            "false" | "no" | "off" => Ok(false),
            _ => Err(self.is_not("true or false", "true or false")),
        }
    }

    pub(super) fn is_on(&self, key: &str) -> Result<bool> {
        Ok(self.maybe(key, Item::flag)? == Some(true))
    }

    pub(super) fn number(&self, range: RangeInclusive<f64>) -> Result<f64> {
        let number =
            parse_number(self.text()?).ok_or_else(|| self.is_not("a number", "a number such as 3"))?;
        let fix = format!("use {} to {}", amount(*range.start()), amount(*range.end()));
        if range.contains(&number) {
            Ok(number)
        } else {
            Err(self.error(format!("{} is out of range", self.text()?), fix))
        }
    }

    pub(super) fn count(&self, least: u32) -> Result<u32> {
        let number = self.number(least.into()..=u32::MAX.into())?;
        if number.fract() == 0.0 {
            Ok(number as u32)
        } else {
            Err(self.is_not("a whole number", "a count such as 3"))
        }
    }

    /// `0.25s`, `250ms`, or protobuf's `{ seconds, nanos }`.
    pub(super) fn time(&self) -> Result<Time> {
        if self.has("seconds") || self.has("nanos") {
            let part = |key| Ok::<_, Error>(self.maybe(key, |part| part.count(0))?.map_or(0, u64::from));
            return Ok(Time::SECOND.times(part("seconds")?) + Time(part("nanos")?));
        }
        Time::parse(self.text()?).map_err(|cause| self.error(cause, "write a time such as \"0.25s\""))
    }

    /// A time for which zero means no limit.
    pub(super) fn limit(&self, key: &str) -> Result<Option<Time>> {
        Ok(self.maybe(key, Item::time)?.filter(|&time| time > Time::ZERO))
    }

    pub(super) fn is_not(&self, wanted: &str, fix: &str) -> Error {
        let found = match &self.value {
            Value::Null => "nothing".into(),
            Value::Text(text) => format!("`{}`", shortened(text, 60)),
            Value::List(_) => "a list".into(),
            Value::Table(_) => "a table".into(),
        };
        self.error(format!("{found} is not {wanted}"), format!("write {fix}"))
    }

    pub(super) fn error(&self, cause: impl fmt::Display, fix: impl Into<String>) -> Error {
        let line = self.source.line(self.line);
        let start = line.span.start + line.text().find(&self.key).unwrap_or(0);
        line.part(start..line.span.end).error(format!("bad `{}`: {cause}", self.key), fix)
    }
}

fn json(source: &Origin) -> Result<Raw> {
    let line = Cell::new(1);
    let mut reader = serde_json::Deserializer::from_reader(Counting(source.text().as_bytes(), &line));
    Locator(Some(&line)).deserialize(&mut reader).and_then(|raw| reader.end().map(|()| raw)).map_err(|error| {
        let fix = "check the commas, quotes and brackets on this line and the one before, and that the file is whole";
        syntax(source, error.line(), format!("this is not valid JSON: {error}"), fix)
    })
}

fn yaml(source: &Origin) -> Result<Vec<Raw>> {
    let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
    let documents: Vec<Spanned<Value<Raw>>> =
        serde_saphyr::from_multiple_with_options(source.text(), options).map_err(|error| {
            let line = error.location().map_or(1, |at| at.line() as usize);
            let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let fix = if source.line(line).text().contains("{{") {
                "render the template first, and import the result"
            } else if source.line(line).text().starts_with("```") {
                "remove the Markdown fence"
            } else {
                "check the indentation, quotes and brackets on this line and the one before"
            };
            syntax(source, line, format!("this is not valid YAML: {}", cause.trim()), fix)
        })?;
    Ok(documents.into_iter().map(Raw::from).collect())
}

/// A file that is cut short fails past its last line.
fn syntax(source: &Origin, line: usize, cause: String, fix: &str) -> Error {
    source.line(line.min(source.text().lines().count())).error(cause, fix)
}

/// An item before it knows its file.
struct Raw {
    key: Option<String>,
    line: usize,
    value: Value<Raw>,
}

impl Raw {
    fn into_item(self, outer_key: &str, source: &Origin) -> Item {
        let key = self.key.unwrap_or_else(|| shortened(outer_key, 100));
        let all = |items: Vec<Raw>| items.into_iter().map(|item| item.into_item(&key, source)).collect();
        let value = match self.value {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Text(text),
            Value::List(items) => Value::List(all(items)),
            Value::Table(entries) => Value::Table(all(entries)),
        };
        Item { key, line: self.line, value, source: source.clone() }
    }
}

impl From<Spanned<Value<Raw>>> for Raw {
    fn from(spanned: Spanned<Value<Raw>>) -> Raw {
        Raw { key: None, line: spanned.referenced.line() as usize, value: spanned.value }
    }
}

/// serde_json gives no positions, but it reads no further than it must.
struct Counting<'a>(&'a [u8], &'a Cell<usize>);

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.set(self.1.get() + buffer[..read].iter().filter(|&&byte| byte == b'\n').count());
        Ok(read)
    }
}

/// Reads a value with its line: JSON's from the counter, and YAML's from its parser.
#[derive(Clone, Copy)]
struct Locator<'a>(Option<&'a Cell<usize>>);

impl<'de> DeserializeSeed<'de> for Locator<'_> {
    type Value = Raw;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Raw, D::Error> {
        match self.0 {
            Some(line) => Ok(Raw { key: None, line: line.get(), value: input.deserialize_any(self)? }),
            None => Spanned::deserialize(input).map(Raw::from),
        }
    }
}

impl<'de> Deserialize<'de> for Value<Raw> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Locator(None))
    }
}

macro_rules! scalars {
    ($($method:ident: $kind:ty),*) => {
        $(fn $method<E: de::Error>(self, value: $kind) -> Result<Value<Raw>, E> {
            Ok(Value::Text(value.to_string()))
        })*
    };
}

impl<'de> Visitor<'de> for Locator<'_> {
    type Value = Value<Raw>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);
    scalars!(visit_i128: i128, visit_u128: u128);

    fn visit_unit<E: de::Error>(self) -> Result<Value<Raw>, E> {
        Ok(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value<Raw>, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut input: A) -> Result<Value<Raw>, A::Error> {
        std::iter::from_fn(|| input.next_element_seed(self).transpose())
            .collect::<Result<_, _>>()
            .map(Value::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut input: A) -> Result<Value<Raw>, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = input.next_key_seed(self)? {
            let Value::Text(name) = key.value else {
                return Err(de::Error::custom("a key must be plain text"));
            };
            entries.push(Raw { key: Some(name), line: key.line, value: input.next_value_seed(self)?.value });
        }
        Ok(Value::Table(entries))
    }
}
