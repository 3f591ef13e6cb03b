//! Reading how long a policy waits: backoff, jitter, exceptions by outcome, and Retry-After.

use crate::error::Result;
use crate::policy::Exception;
use crate::policy::backoff::{Backoff, Growth, Jitter};
use crate::policy::formula::Formula;
use crate::policy::hint::{AboveCeiling, Blend, HintRule};
use crate::scenario::distribution;
use crate::scenario::document::{Node, Value};
use crate::scenario::fields::{Fields, Key, Shape, key};
use crate::scenario::files::Files;
use crate::scenario::inherit::override_entry;
use crate::units::Time;

const GROWTHS: &[&str] = &["none", "constant", "linear", "exponential", "fibonacci"];
const JITTERS: &[&str] = &["none", "full", "equal", "decorrelated"];

pub(super) const BACKOFF: Key = key("backoff", Shape::Words(GROWTHS), "none", "how waits grow");
pub(super) const BASE: Key = key("base", Shape::Time, "", "the first wait, such as \"100ms\"");
pub(super) const FACTOR: Key = key("factor", Shape::Number, "2", "the growth of exponential backoff");
pub(super) const CAP: Key = key("cap", Shape::Time, "", "the longest wait");
pub(super) const CAP_AFTER_JITTER: Key = key("cap_after_jitter", Shape::Flag, "false", "apply the cap last");
pub(super) const WAITS: Key =
    key("waits", Shape::List, "", "a list instead of `backoff`; its last entry repeats");
pub(super) const JITTER: Key = key(
    "jitter",
    Shape::Either(&Shape::Words(JITTERS), &Shape::Table(JITTER_TABLE)),
    "none",
    "how waits are spread",
);
pub(super) const MIN_WAIT: Key = key("min_wait", Shape::Time, "", "the least wait, after jitter");
pub(super) const TICK: Key = key("tick", Shape::Time, "", "round each wait down to a multiple of this");

const FORMULA: Key = key("formula", Shape::Text, "", "the wait in seconds, such as \"w / 2 + rand() * w\"");

const JITTER_TABLE: &[Key] = &[
    key("low", Shape::Number, "", "the least multiple of the wait"),
    key("high", Shape::Number, "", "the greatest multiple of the wait"),
    key("add", Shape::Time, "", "up to this much is added"),
    FORMULA,
];

pub(super) const BLEND: Shape =
    Shape::Either(&Shape::Words(&["ignore", "obey", "floor", "add"]), &Shape::Table(&[FORMULA]));

pub(super) const EXCEPTION: &[Key] = &[
    BACKOFF,
    BASE,
    FACTOR,
    CAP,
    CAP_AFTER_JITTER,
    WAITS,
    JITTER,
    MIN_WAIT,
    TICK,
    key("cost", Shape::Number, "", "what a retry takes from a `tokens` budget"),
];

pub(super) fn backoff(fields: &mut Fields<'_>, files: &mut Files) -> Result<Backoff> {
    let growth = if fields.has("waits") {
        fields.one_of(&["backoff", "waits"])?;
        Growth::Listed(fields.need("waits")?.some_items()?.iter().map(Node::time).collect::<Result<_>>()?)
    } else {
        fields.given("factor", |node| node.quantity())?;
        match fields.word("backoff")? {
            "none" => Growth::None,
            "constant" => Growth::Constant,
            "linear" => Growth::Linear,
            "fibonacci" => Growth::Fibonacci,
            _ => Growth::Exponential { factor: fields.need("factor")?.quantity()? },
        }
    };
    let jitter = jitter(fields, "jitter")?;
    let needs_base = !matches!(growth, Growth::None | Growth::Listed(_)) || jitter == Jitter::Decorrelated;
    let base = if needs_base || fields.has("base") { fields.need("base")?.time()? } else { Time::ZERO };
    let mut backoff = Backoff::new(growth, base, fields.maybe("cap", |node| node.time())?);
    backoff.jitter = jitter;
    backoff.cap_after_jitter = fields.need("cap_after_jitter")?.flag()?;
    backoff.first = fields.maybe("first_wait", |node| distribution::read(node, files))?;
    backoff.least = fields.maybe("min_wait", |node| node.time())?.unwrap_or_default();
    backoff.tick = fields.maybe("tick", |node| node.positive_time())?;
    Ok(backoff)
}

fn jitter(fields: &mut Fields<'_>, name: &str) -> Result<Jitter> {
    let node = fields.need(name)?;
    if node.is_off() {
        return Ok(Jitter::None);
    }
    if !node.is_table() {
        let up_from = |low| Jitter::Scaled { low, high: 1.0 };
        return fields.choice(name, &[Jitter::None, up_from(0.0), up_from(0.5), Jitter::Decorrelated]);
    }
    let mut table = Fields::open(node, JITTER_TABLE)?;
    let form = table.one_of(&[if table.has("low") { "low" } else { "high" }, "add", "formula"])?;
    Ok(match form {
        "add" => Jitter::Added(table.need("add")?.time()?),
        "formula" => Jitter::Formula(formula(&mut table, false)?),
        _ => {
            let low = table.need("low")?.quantity()?;
            Jitter::Scaled { low, high: table.need("high")?.number(low..=1e9)? }
        }
    })
}

fn formula(table: &mut Fields<'_>, with_hint: bool) -> Result<Formula> {
    let node = table.need("formula")?;
    Formula::parse(&node.text()?, with_hint).map_err(|(cause, fix)| node.error(cause, fix))
}

/// Each entry of `on` is the policy's own waits with some keys replaced.
pub(super) fn exceptions(fields: &mut Fields<'_>, files: &mut Files) -> Result<Vec<Exception>> {
    let Some(on) = fields.table.get("on").filter(|on| !on.is_off()) else { return Ok(Vec::new()) };
    if !on.is_table() {
        return Err(on.error("a table is needed here", "write on = { 429 = { base = \"1s\" } }"));
    }
    let exception = |entry: &Node| {
        let mut changes = entry.clone();
        let cost = Fields::open(&mut changes, EXCEPTION)?.given("cost", |node| node.quantity())?;
        changes.remove("cost");
        let mut merged = fields.table.clone();
        changes.entries().iter().for_each(|change| override_entry(&mut merged, change.clone()));
        let outcomes = Node::new("on", Value::Text(entry.key.clone()), &entry.key_at).outcome_set()?;
        Ok(Exception {
            outcomes,
            backoff: backoff(&mut Fields::open(&mut merged, super::KEYS)?, files)?,
            cost,
        })
    };
    on.entries().iter().map(exception).collect()
}

pub(super) fn hint(fields: &mut Fields<'_>) -> Result<Option<HintRule>> {
    let node = fields.need("retry_after")?;
    let blend = if node.is_table() {
        Some(Blend::Formula(formula(&mut Fields::open(node, &[FORMULA])?, true)?))
    } else {
        fields.choice("retry_after", &[None, Some(Blend::Obey), Some(Blend::Floor), Some(Blend::Add)])?
    };
    let Some(blend) = blend else { return Ok(None) };
    let most = fields.maybe("retry_after_max", |node| node.time())?;
    let above = fields
        .choice("retry_after_over", &[AboveCeiling::Clamp, AboveCeiling::Ignore, AboveCeiling::GiveUp])?;
    Ok(Some(HintRule {
        blend,
        ceiling: most.map(|most| (most, above)),
        jitter: jitter(fields, "retry_after_jitter")?,
        restarts_backoff: fields.need("retry_after_restarts")?.flag()?,
    }))
}
