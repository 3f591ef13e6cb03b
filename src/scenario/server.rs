//! Reading `[server.NAME]`.

use super::document::Node;
use super::fields::{Fields, Key, Shape, key};
use super::top::Context;
use super::{distribution, replicas};
use crate::error::Result;
use crate::model::{Cancel, CoDel, Curve, Discipline, InFlight, Keys, Limit, Server, Slowdown};
use crate::policy::Scoped;
use crate::policy::bucket::Bucket;

pub(super) const KEYS: &[Key] = &[
    key("workers", Shape::Number, "", "how many attempts are served at once, or \"unlimited\""),
    key("service_time", distribution::SHAPE, "", "the work for one attempt, such as \"100ms\""),
    key("queue", Shape::Number, "unlimited", "places for waiting attempts; with none free the answer is 503"),
    key("discipline", Shape::Words(&["fifo", "lifo", "adaptive-lifo"]), "fifo", "who is served next"),
    key(
        "lifo_after",
        Shape::Time,
        "100ms",
        "adaptive LIFO starts once the queue has not been empty for this long",
    ),
    key("codel", Shape::Table(CODEL), "", "sheds quickly while the queue never empties"),
    key("replicas", Shape::Table(replicas::KEYS), "", "copies of the server behind a balancer"),
    key("price_per_second", Shape::Number, "", "the price of one worker's second"),
    key("max_wait", Shape::Time, "", "an attempt that has waited this long gets 503"),
    key(
        "cancel",
        Shape::Words(&["never", "queued", "always"]),
        "never",
        "what is dropped when its caller leaves",
    ),
    key("slowdown", Shape::Table(SLOWDOWN), "", "how much slower all work goes as the server fills"),
    key("network", distribution::SHAPE, "0s", "the one-way delay between this server and its callers"),
    key("rejects", Shape::Map, "{}", "failures at the door: no work, no effect"),
    key("errors", Shape::Map, "{}", "failures after the work: no effect"),
    key("late_errors", Shape::Map, "{}", "failures after the effect"),
    key("reply_delay", distribution::SHAPE, "0s", "the time between the end of work and the reply"),
    key("rate_limit", Shape::Table(RATE_LIMIT), "", "excess calls get 429, with Retry-After"),
    key("retry_after", Shape::Time, "", "the hint sent with other 429s and 503s"),
    key("reject_cost", Shape::Time, "0s", "the work that each refusal adds to the next attempt"),
    key("keys", Shape::Table(IDEMPOTENCY_KEYS), "{}", "how idempotency keys are honoured, or false"),
    key("contention", Shape::Words(&["none", "optimistic"]), "none", "whether overlapping work ends in 409"),
    key("calls", Shape::Text, "", "the server that this one calls after its own work"),
    key("policy", Shape::Text, "", "its policy for that call"),
];

const CODEL: &[Key] = &[
    key("target", Shape::Time, "5ms", "the longest wait while the queue stands"),
    key("interval", Shape::Time, "100ms", "the longest wait otherwise, and how long a queue may stand"),
];

const SLOWDOWN: &[Key] = &[
    key("points", Shape::List, "", "pairs of [n, factor], with straight lines between"),
    key("sigma", Shape::Number, "0", "contention, in the universal scalability law"),
    key("kappa", Shape::Number, "0", "crosstalk, in the universal scalability law"),
    key("by", Shape::Words(&["busy", "inside"]), "busy", "n counts busy workers, or the queue too"),
];

pub(super) const RATE_LIMIT: &[Key] = &[
    key("rate", Shape::Rate, "", "how fast the bucket refills"),
    key("burst", Shape::Number, "", "the size of the bucket"),
    key("limit", Shape::Number, "", "calls in each window"),
    key("per", Shape::Time, "", "the length of a window"),
    key("sliding", Shape::Flag, "false", "the window is the last `per`, instead of a fixed one"),
    key("count_refused", Shape::Flag, "false", "refused calls use up a sliding window too"),
    key("scope", Shape::Words(&["server", "client"]), "server", "one limit for all, or one for each client"),
];

const IDEMPOTENCY_KEYS: &[Key] = &[
    key("ttl", Shape::Time, "", "how long a finished key is remembered"),
    key(
        "in_flight",
        Shape::Words(&["conflict", "wait", "race"]),
        "conflict",
        "for a key that is already inside",
    ),
];

pub(super) fn read(node: &mut Node, context: &mut Context<'_>) -> Result<Server> {
    let mut fields = Fields::open(node, KEYS)?;
    if !fields.has("calls") {
        fields.refuse("policy", "applies only to a server that `calls` another")?;
    }
    Ok(Server {
        name: fields.table.key.clone(),
        workers: fields.need("workers")?.limit(1)?,
        service_time: distribution::read(fields.need("service_time")?, context.files)?,
        queue: fields.need("queue")?.limit(0)?,
        discipline: discipline(&mut fields)?,
        codel: fields.maybe("codel", codel)?,
        replicas: fields.maybe("replicas", |node| replicas::read(node, context.files))?,
        price_per_second: fields.maybe("price_per_second", |node| node.quantity())?,
        max_wait: fields.maybe("max_wait", |node| node.time())?,
        cancel: fields.choice("cancel", &[Cancel::Never, Cancel::Queued, Cancel::Always])?,
        slowdown: fields.maybe("slowdown", slowdown)?,
        network: distribution::read(fields.need("network")?, context.files)?,
        rejects: fields.need("rejects")?.outcome_map()?,
        errors: fields.need("errors")?.outcome_map()?,
        late_errors: fields.need("late_errors")?.outcome_map()?,
        reply_delay: distribution::read(fields.need("reply_delay")?, context.files)?,
        rate_limit: fields.maybe("rate_limit", rate_limit)?,
        retry_after: fields.maybe("retry_after", |node| node.time())?,
        reject_cost: fields.need("reject_cost")?.time()?,
        keys: keys(fields.need("keys")?)?,
        optimistic: fields.word("contention")? == "optimistic",
        calls: fields.given("calls", |node| node.name("server", &context.servers))?,
        policy: fields.given("policy", |node| node.name("policy", &context.policies))?,
    })
}

fn discipline(fields: &mut Fields<'_>) -> Result<Discipline> {
    fields.given("lifo_after", |node| node.time())?;
    Ok(match fields.word("discipline")? {
        "fifo" => Discipline::Fifo,
        "lifo" => Discipline::Lifo,
        _ => Discipline::AdaptiveLifo(fields.need("lifo_after")?.time()?),
    })
}

fn codel(node: &mut Node) -> Result<CoDel> {
    let mut fields = Fields::open(node.true_as_table(), CODEL)?;
    Ok(CoDel { target: fields.need("target")?.time()?, interval: fields.need("interval")?.positive_time()? })
}

fn slowdown(node: &mut Node) -> Result<Slowdown> {
    let mut fields = Fields::open(node, SLOWDOWN)?;
    let curve = if fields.has("sigma") || fields.has("kappa") {
        fields.only(&["sigma", "kappa", "by"], "a curve given by `sigma` and `kappa`")?;
        Curve::Usl { sigma: fields.need("sigma")?.quantity()?, kappa: fields.need("kappa")?.quantity()? }
    } else {
        let mut points: Vec<(f64, f64)> = Vec::new();
        for pair in fields.need("points")?.some_items()? {
            let [n, factor] = pair.items() else {
                return Err(pair.error("each point is a pair", "write points = [[10, 1.0], [100, 2.5]]"));
            };
            let point = (n.quantity()?, factor.number(1e-3..=1e9)?);
            if points.last().is_some_and(|last| last.0 >= point.0) {
                return Err(n.error("n must rise from each point to the next", "put the points in order"));
            }
            points.push(point);
        }
        Curve::Points(points)
    };
    Ok(Slowdown { curve, counts_queue: fields.word("by")? == "inside" })
}

pub(super) fn rate_limit(node: &mut Node) -> Result<Scoped<Limit>> {
    let mut fields = Fields::open(node, RATE_LIMIT)?;
    let limit = if fields.one_of(&["rate", "limit"])? == "rate" {
        fields.only(&["rate", "burst", "scope"], "a limit given by `rate`")?;
        Limit::Bucket(bucket(&mut fields)?)
    } else {
        fields.only(&["limit", "per", "sliding", "count_refused", "scope"], "a limit given by `limit`")?;
        let (limit, per) = (fields.need("limit")?.count(0)?, fields.need("per")?.positive_time()?);
        if fields.need("sliding")?.flag()? {
            Limit::Sliding { limit, per, counts_refused: fields.need("count_refused")?.flag()? }
        } else {
            fields.refuse("count_refused", "applies only with sliding = true")?;
            Limit::Window { limit, per }
        }
    };
    fields.scoped(limit)
}

pub(super) fn bucket(fields: &mut Fields<'_>) -> Result<Bucket> {
    Ok(Bucket {
        per_second: fields.need("rate")?.positive_rate()?,
        burst: fields.need("burst")?.number(1.0..=1e9)?,
    })
}

fn keys(node: &mut Node) -> Result<Option<Keys>> {
    if node.is_off() {
        return Ok(None);
    }
    let mut fields = Fields::open(node.true_as_table(), IDEMPOTENCY_KEYS)?;
    let in_flight = fields.choice("in_flight", &[InFlight::Conflict, InFlight::Wait, InFlight::Race])?;
    Ok(Some(Keys { ttl: fields.maybe("ttl", |node| node.time())?, in_flight }))
}

pub(super) fn check_chains(servers: &[Server], document: &Node) -> Result<()> {
    let names: Vec<&str> = servers.iter().map(|server| server.name.as_str()).collect();
    let Some(cycle) = cycle(&names, |server| servers[server].calls) else { return Ok(()) };
    let cause = format!("the servers call each other in a cycle: {}", cycle.join(" -> "));
    Err(document
        .deepest(&["server", cycle[0], "calls"])
        .error(cause, "remove one `calls`, so that the chain ends"))
}

/// The first cycle that following `next` runs into, with its first name again at its end.
pub(super) fn cycle<'a>(names: &[&'a str], next: impl Fn(usize) -> Option<usize>) -> Option<Vec<&'a str>> {
    (0..names.len()).find_map(|start| {
        let path: Vec<usize> =
            std::iter::successors(Some(start), |&at| next(at)).take(names.len() + 1).collect();
        let length = path[1..].iter().position(|&at| at == start)? + 2;
        Some(path[..length].iter().map(|&at| names[at]).collect())
    })
}
