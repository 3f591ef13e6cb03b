//! Reading `[clients.NAME]`.

use super::distribution;
use super::document::{Node, quoted};
use super::fields::{Fields, Key, Shape, key};
use super::top::Context;
use crate::error::Result;
use crate::model::{Arrivals, Group, Server};
use crate::words::{amount, list};

/// In all groups together.
const MAX_CLIENTS: u64 = 5_000_000;

pub(super) const WAYS_TO_BEGIN: &[&str] = &["rate", "every", "think", "burst_at", "trace"];

pub(super) const KEYS: &[Key] = &[
    key("count", Shape::Number, "1", "the number of clients"),
    key("rate", Shape::Rate, "", "Poisson arrivals for the whole group"),
    key("every", Shape::Time, "", "each client sends at this period"),
    key("think", distribution::SHAPE, "", "each client thinks, sends, waits for the end, and repeats"),
    key("burst_at", Shape::Time, "", "each client sends once, at this time"),
    key("trace", Shape::Text, "", "a file of arrival times, or of rates over time"),
    key("spread", Shape::Time, "0s", "each client's offset is uniform below this"),
    key("concurrency", Shape::Number, "unlimited", "open requests for each client; more wait in order"),
    key("poison", Shape::Number, "0", "the share of requests that always end in 500"),
    key("invalid", Shape::Number, "0", "the share of requests that are refused with 400"),
    key("side_effect", Shape::Flag, "true", "false for reads and other harmless repeats"),
    key("calls", Shape::Text, "", "the server that the clients call"),
    key("policy", Shape::Text, "", "the group's own policy, instead of the ones under test"),
];

pub(super) fn read(node: &mut Node, servers: &[Server], context: &mut Context<'_>) -> Result<Group> {
    let mut fields = Fields::open(node, KEYS)?;
    let uncalled =
        servers.iter().enumerate().filter(|(index, _)| !servers.iter().any(|s| s.calls == Some(*index)));
    match uncalled.map(|(_, server)| quoted(&server.name)).collect::<Vec<_>>()[..] {
        [ref only] => fields.default("calls", only),
        ref several if !fields.has("calls") => {
            let cause = format!("it is not clear which server `{}` calls", fields.table.key);
            return Err(fields.error(cause, format!("add calls = {}", list(several, "or"))));
        }
        _ => {}
    }
    Ok(Group {
        name: fields.table.key.clone(),
        count: fields.need("count")?.whole(1..=MAX_CLIENTS)? as u32,
        arrivals: arrivals(&mut fields, context)?,
        concurrency: Some(fields.need("concurrency")?.limit(1)?)
            .filter(|&limit| limit != crate::policy::UNLIMITED),
        poison: fields.need("poison")?.share()?,
        invalid: fields.need("invalid")?.share()?,
        side_effect: fields.need("side_effect")?.flag()?,
        calls: fields.need("calls")?.name("server", &context.servers)?,
        policy: fields.given("policy", |node| node.name("policy", &context.policies))?,
    })
}

fn arrivals(fields: &mut Fields<'_>, context: &mut Context<'_>) -> Result<Arrivals> {
    let way = fields.one_of(WAYS_TO_BEGIN)?;
    if !matches!(way, "every" | "burst_at") {
        fields.refuse("spread", "applies only with `every` or `burst_at`")?;
    }
    let node = fields.need(way)?;
    Ok(match way {
        "rate" => Arrivals::Poisson { per_second: node.rate()? },
        "think" => Arrivals::Thinking(distribution::read(node, context.files)?),
        "trace" => Arrivals::Replay(context.files.trace(node)?),
        "every" => {
            Arrivals::Periodic { every: node.positive_time()?, spread: fields.need("spread")?.time()? }
        }
        _ => match node.time()? {
            at if at < context.duration => Arrivals::Burst { at, spread: fields.need("spread")?.time()? },
            _ => return Err(node.error("no request begins at or after `duration`", "lengthen `duration`")),
        },
    })
}

pub(super) fn check_total(groups: &[Group], document: &Node) -> Result<()> {
    let total: u64 = groups.iter().map(|group| u64::from(group.count)).sum();
    match groups.iter().max_by_key(|group| group.count).filter(|_| total > MAX_CLIENTS) {
        Some(largest) => Err(document.deepest(&["clients", &largest.name, "count"]).error(
            format!("the groups add up to more than {} clients", amount(MAX_CLIENTS as f64)),
            "scale clients, workers and queue down together",
        )),
        None => Ok(()),
    }
}
