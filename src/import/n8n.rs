//! The nodes of an n8n workflow that have Retry On Fail ticked.

use super::draft::Draft;
use super::tree::Item;
use super::{Format, draft};
use crate::error::Result;
use crate::units::Time;

pub(super) const FORMAT: Format = Format {
    name: "an n8n workflow",
    is_sign: is_workflow,
    read,
    wanted: "`retryOnFail` on a node that is enabled",
};

const ANY: std::ops::RangeInclusive<f64> = -1e15..=1e15;

fn is_workflow(item: &Item) -> bool {
    let is_node =
        |node: &Item| node.has("retryOnFail") || node.label("type").is_some_and(|kind| kind.contains("n8n"));
    item.get("nodes").is_some_and(|nodes| item.has("connections") || nodes.children().iter().any(is_node))
}

fn read(root: &Item) -> Result<Vec<Draft>> {
    let mut drafts = Vec::new();
    for workflow in root.find(is_workflow) {
        for node in workflow.tables("nodes")? {
            if node.is_on("retryOnFail")? && !node.is_on("disabled")? {
                draft::add(&mut drafts, policy(node, workflow)?, root)?;
            }
        }
    }
    Ok(drafts)
}

/// n8n takes 0 for the default, and holds anything else within its limits.
fn clamped(
    draft: &mut Draft,
    node: &Item,
    key: &str,
    default: f64,
    (least, most): (f64, f64),
) -> Result<f64> {
    let stated = node.maybe(key, |item| item.number(ANY))?;
    let used = stated.filter(|&number| number != 0.0).unwrap_or(default).clamp(least, most).ceil();
    if let Some(stated) = stated.filter(|&stated| stated != used) {
        draft.note(format!("n8n reads a `{key}` of {stated} as {used}."));
    }
    Ok(used)
}

fn policy(node: &Item, workflow: &Item) -> Result<Draft> {
    let name = node.label("name").unwrap_or("unnamed");
    let mut draft = Draft::new(name, format!("node {name}"), node.line);
    draft.start_from("n8n")?;
    let tries = clamped(&mut draft, node, "maxTries", 3.0, (2.0, 5.0))?;
    let wait = clamped(&mut draft, node, "waitBetweenTries", 1000.0, (0.0, 5000.0))?;
    draft.set("attempts", tries);
    draft.time("base", Time::from_seconds(wait / 1e3));
    if let Some(timeout) = node.at(&["parameters", "options", "timeout"]) {
        let is_http = node.label("type").is_some_and(|kind| kind.ends_with(".httpRequest"));
        match timeout.number(1.0..=1e12) {
            Ok(milliseconds) if is_http => draft.time("timeout", Time::from_seconds(milliseconds / 1e3)),
            _ => draft.leave(timeout, "only an HTTP Request node's number of milliseconds is read."),
        }
    }
    let looks_alike =
        |entry: &&Item| ["retry", "tries"].iter().any(|part| entry.key.to_lowercase().contains(part));
    let is_read =
        |entry: &&Item| ["retryOnFail", "maxTries", "waitBetweenTries"].iter().any(|key| entry.is(key));
    for entry in node.entries().iter().filter(looks_alike).filter(|entry| !is_read(entry)) {
        draft.leave(entry, "n8n does not read it.");
    }
    for entry in ["onError", "continueOnFail"].iter().filter_map(|key| node.get(key)) {
        draft.leave(entry, "it decides what the workflow does after the last try.");
    }
    if let Some(settings) = workflow.get("settings") {
        let seconds = settings.maybe("executionTimeout", |item| item.number(ANY))?;
        if let Some(seconds) = seconds.filter(|&seconds| seconds > 0.0) {
            draft.time("deadline", Time::from_seconds(seconds));
            draft.note("The deadline is `executionTimeout`, which the whole workflow shares.");
        }
        for entry in settings.entries().iter().filter(looks_alike) {
            draft.leave(entry, "n8n reads retry settings from nodes, never from the workflow's `settings`.");
        }
    }
    Ok(draft)
}
