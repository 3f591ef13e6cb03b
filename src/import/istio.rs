//! The HTTP routes of Istio's VirtualServices.

use super::draft::Draft;
use super::tree::Item;
use super::{Format, draft, envoy};
use crate::error::Result;

pub(super) const FORMAT: Format = Format {
    name: "Istio resources",
    is_sign: |item| is_service(item) || is_rule(item),
    read,
    wanted: "a VirtualService that has `http` routes",
};

const USUAL_CONDITIONS: &str = "connect-failure,refused-stream,unavailable,cancelled";

fn is_service(item: &Item) -> bool {
    item.label("kind").is_some_and(|kind| kind.eq_ignore_ascii_case("VirtualService"))
}

fn is_rule(item: &Item) -> bool {
    item.label("kind").is_some_and(|kind| kind.eq_ignore_ascii_case("DestinationRule"))
}

fn read(root: &Item) -> Result<Vec<Draft>> {
    let (rules, mut drafts) = (root.find(is_rule), Vec::new());
    for service in root.find(is_service) {
        let owner = service.get("metadata").and_then(|data| data.label("name")).unwrap_or("service");
        let routes = service.need("spec")?.table()?.tables("http")?;
        // These two answer by themselves, with no request to retry.
        for (route, number) in
            routes.iter().zip(1..).filter(|(r, _)| !r.has("redirect") && !r.has("directResponse"))
        {
            let label = route.label("name").map_or(format!("{number}"), String::from);
            let name = if routes.len() == 1 { owner.into() } else { format!("{owner} {label}") };
            let mut draft = Draft::new(&name, format!("route {label} of VirtualService {owner}"), route.line);
            retries(&mut draft, route)?;
            name_rules(&mut draft, route, &rules);
            draft::add(&mut drafts, draft, root)?;
        }
    }
    Ok(drafts)
}

fn retries(draft: &mut Draft, route: &Item) -> Result<()> {
    let block = route.maybe("retries", Item::table)?;
    let stated = block.map(|block| block.maybe("attempts", |count| count.count(0))).transpose()?;
    if matches!(stated, Some(None | Some(0))) {
        draft.set("attempts", 1);
        draft.note("A `retries` block with no `attempts`, or with 0, turns retries off.");
        block.into_iter().for_each(|block| draft.leave_others(block, &["attempts"]));
    } else {
        draft.start_from("istio")?;
        draft.note("Unverified: Istio lifts Envoy's limit of 3 retries at a time, so there is no budget.");
        let on = block.and_then(|block| block.get("retryOn"));
        let text =
            on.map(Item::text).transpose()?.filter(|text| !text.is_empty()).unwrap_or(USUAL_CONDITIONS);
        envoy::conditions(draft, text, on.or(block).unwrap_or(route).line, None, false);
        match block.zip(stated.flatten()) {
            Some((block, count)) => {
                draft.set("retries", count);
                draft.time("timeout", block.limit("perTryTimeout")?);
                block.maybe("backoff", |base| envoy::backoff(draft, base))?;
                draft.leave_others(block, &["attempts", "perTryTimeout", "retryOn", "backoff"]);
            }
            None => draft.note("The route has no retry settings, so the mesh default applies."),
        }
    }
    draft.time("deadline", route.limit("timeout")?);
    route.get("fault").into_iter().for_each(|fault| draft.leave(fault, "write it as an [incident]."));
    route.get("delegate").into_iter().for_each(|other| draft.leave(other, "import that VirtualService."));
    Ok(())
}

/// Names what the DestinationRules for the route's hosts say about retries.
fn name_rules(draft: &mut Draft, route: &Item, rules: &[&Item]) {
    let short = |host: &str| host.split('.').next().map(String::from);
    let destinations = route.get("route").map_or(&[][..], Item::children);
    let hosts: Vec<_> =
        destinations.iter().filter_map(|to| short(to.get("destination")?.label("host")?)).collect();
    for spec in rules.iter().filter_map(|rule| rule.get("spec")) {
        if spec.label("host").and_then(short).is_some_and(|host| host == "*" || hosts.contains(&host)) {
            for limit in spec.find(|item| item.is("maxRetries") || item.is("retryBudget")) {
                draft.leave(limit, "it belongs to a DestinationRule; write it as a `concurrent` budget.");
            }
            for ejection in spec.find(|item| item.is("outlierDetection")) {
                draft.leave(ejection, "it ejects hosts, and a policy sees one server.");
            }
        }
    }
}
