//! Reading what a policy shares between requests: budgets, breakers and rates.

use crate::error::Result;
use crate::policy::Scoped;
use crate::policy::adaptive::Adaptive;
use crate::policy::breaker::{Breaker, RateTrigger, WhenOpen, Window};
use crate::policy::bucket::Bucket;
use crate::policy::budget::{Budget, Concurrent, Ratio, Throttle, Tokens};
use crate::scenario::document::Node;
use crate::scenario::fields::{Fields, Key, Shape, key, scope};
use crate::scenario::server::bucket;

pub(super) const BUDGET: &[Key] = &[
    key(
        "kind",
        Shape::Words(&["tokens", "throttle", "ratio", "concurrent"]),
        "",
        "tokens, throttle, ratio or concurrent",
    ),
    key("size", Shape::Number, "", "the tokens that it starts with, and the most it holds"),
    key("cost", Shape::Number, "1", "what a retry takes"),
    key("timeout_cost", Shape::Number, "", "what a retry takes after a timeout"),
    key("refund", Shape::Number, "0", "what a success adds"),
    key("return_cost", Shape::Flag, "false", "a success after retries adds the last cost instead"),
    key("ratio", Shape::Number, "", "retries as a share of requests, such as \"20%\""),
    key("window", Shape::Time, "10s", "how far back a `ratio` budget counts"),
    key(
        "floor",
        Shape::Either(&Shape::Rate, &Shape::Number),
        "0",
        "what is allowed however few requests there are",
    ),
    scope("client"),
];

pub(super) const BREAKER: &[Key] = &[
    key("failures", Shape::Number, "", "it opens after this many bad attempts in a row"),
    key("rate", Shape::Number, "", "it opens when this share of the window is bad"),
    key("window", Shape::Either(&Shape::Number, &Shape::Time), "", "a count of calls, or a time"),
    key("min_calls", Shape::Number, "", "the fewest calls in the window for `rate` to apply"),
    key("open_for", Shape::Time, "", "how long it stays open before it probes, such as \"10s\""),
    key("probes", Shape::Number, "1", "the trial attempts that must all be good"),
    key("when_open", Shape::Words(&["fail", "park", "retry"]), "fail", "what a refused request does"),
    key("blocks", Shape::Words(&["all", "retries"]), "all", "whether first attempts are refused too"),
    key("counts", Shape::List, "[\"transient\", \"ambiguous\"]", "the outcomes that count as bad"),
    scope("client"),
];

pub(super) const ADAPTIVE: &[Key] = &[
    key("keep", Shape::Number, "0.7", "the share of the send rate that is kept after a 429"),
    key("growth", Shape::Number, "0.4", "the scale of the cubic along which it climbs back"),
    key("min_rate", Shape::Rate, "0.5/s", "the lowest send rate"),
    scope("client"),
];

pub(super) const RETRY_RATE: &[Key] = &[
    key("rate", Shape::Rate, "", "the steady rate of retries"),
    key("burst", Shape::Number, "1", "how many may go at once"),
    scope("client"),
];

pub(super) fn budget(node: &mut Node) -> Result<Scoped<Budget>> {
    let mut fields = Fields::open(node, BUDGET)?;
    let kind = fields.word("kind")?;
    let only =
        |keys: &[&str]| fields.only(&[&["kind"], keys, &["scope"]].concat(), &format!("a `{kind}` budget"));
    let budget = match kind {
        "tokens" => {
            only(&["size", "cost", "timeout_cost", "refund", "return_cost"])?;
            let cost = fields.need("cost")?.quantity()?;
            fields.default("timeout_cost", &cost.to_string());
            Budget::Tokens(Tokens {
                size: fields.need("size")?.quantity()?,
                cost,
                timeout_cost: fields.need("timeout_cost")?.quantity()?,
                refund: fields.need("refund")?.quantity()?,
                return_cost: fields.need("return_cost")?.flag()?,
            })
        }
        "throttle" => {
            only(&["size", "refund"])?;
            Budget::Throttle(Throttle {
                size: fields.need("size")?.quantity()?,
                refund: fields.need("refund")?.quantity()?,
            })
        }
        "ratio" => {
            only(&["ratio", "window", "floor"])?;
            Budget::Ratio(Ratio {
                ratio: fields.need("ratio")?.number(0.0..=1e3)?,
                window: fields.need("window")?.positive_time()?,
                floor_per_second: fields.need("floor")?.rate()?,
            })
        }
        _ => {
            only(&["ratio", "floor"])?;
            Budget::Concurrent(Concurrent {
                ratio: fields.need("ratio")?.share()?,
                floor: fields.need("floor")?.quantity()?,
            })
        }
    };
    fields.scoped(budget)
}

pub(super) fn breaker(node: &mut Node) -> Result<Scoped<Breaker>> {
    let mut fields = Fields::open(node, BREAKER)?;
    let failures = fields.maybe("failures", |node| node.count(1))?;
    let rate = match fields.maybe("rate", |node| node.share())? {
        Some(share) => Some(rate_trigger(&mut fields, share)?),
        None if failures.is_none() => {
            return Err(
                fields.error("a breaker needs `failures` or `rate`", "add failures = 5, for five in a row")
            );
        }
        None => {
            ["window", "min_calls"]
                .iter()
                .try_for_each(|key| fields.refuse(key, "applies only with `rate`"))?;
            None
        }
    };
    let breaker = Breaker {
        failures,
        rate,
        open_for: fields.need("open_for")?.positive_time()?,
        probes: fields.need("probes")?.count(1)?,
        when_open: fields.choice("when_open", &[WhenOpen::Fail, WhenOpen::Park, WhenOpen::Retry])?,
        retries_only: fields.word("blocks")? == "retries",
        bad: fields.need("counts")?.outcome_set()?,
    };
    fields.scoped(breaker)
}

fn rate_trigger(fields: &mut Fields<'_>, share: f64) -> Result<RateTrigger> {
    let node = fields.need("window")?;
    let (window, usual, most) = if node.quantity().is_ok() {
        let calls = node.whole(1..=1_000_000)?;
        (Window::Calls(calls as u32), calls, calls)
    } else {
        (Window::Time(node.positive_time()?), 10, 1_000_000_000)
    };
    fields.default("min_calls", &usual.to_string());
    Ok(RateTrigger { share, window, min_calls: fields.need("min_calls")?.whole(1..=most)? as u32 })
}

pub(super) fn adaptive(node: &mut Node) -> Result<Scoped<Adaptive>> {
    let mut fields = Fields::open(node.true_as_table(), ADAPTIVE)?;
    let adaptive = Adaptive {
        keep: fields.need("keep")?.share()?,
        growth: fields.need("growth")?.number(1e-6..=1e9)?,
        min_per_second: fields.need("min_rate")?.positive_rate()?,
    };
    fields.scoped(adaptive)
}

pub(super) fn retry_rate(node: &mut Node) -> Result<Scoped<Bucket>> {
    let mut fields = Fields::open(node, RETRY_RATE)?;
    let bucket = bucket(&mut fields)?;
    fields.scoped(bucket)
}
