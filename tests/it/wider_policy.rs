//! What real libraries need of a policy, each run through the engine against a figure worked out by hand.

use crate::support::*;

/// One request, which the server refuses at once with 503 unless a test says otherwise.
const REFUSED: &str = r#"
    duration = "1s"
    drain = "1h"
    clients.web.burst_at = "0s"
    server.api = { workers = "unlimited", service_time = "1s", rejects = { 503 = 1 } }
    [policy.p]
    attempts = 4
    backoff = "exponential"
    base = "1s"
"#;

/// Each attempt fails after a second of work.
const SLOW: [&str; 2] = ["server.api.rejects=none", "server.api.errors={ 503 = 1 }"];

#[track_caller]
fn ends(keys: &str, overrides: &[&str], attempts: f64, seconds: f64) {
    assert_exact(
        &format!("{REFUSED}{keys}"),
        overrides,
        &[("attempts", attempts), ("finished_at_s", seconds)],
    );
}

#[test]
fn a_first_wait_replaces_only_the_first() {
    ends("first_wait = \"10s\"", &[], 4.0, 10.0 + 2.0 + 4.0);
    let text = format!("{REFUSED}first_wait = {{ kind = \"uniform\", min = \"0s\", max = \"20s\" }}");
    assert_near(mean(&run(&text, &["runs=2000"]).cells()[0], "finished_at_s"), 16.0, 0.5);
}

#[test]
fn the_least_wait_comes_after_jitter() {
    ends("jitter = { low = 0.5, high = 0.5 }\nmin_wait = \"1.5s\"", &[], 4.0, 1.5 + 1.5 + 2.0);
}

#[test]
fn waits_and_costs_depend_on_the_outcome() {
    let keys = "on = { 429 = { base = \"10s\", cost = 5 } }\nbudget = { kind = \"tokens\", size = 10 }";
    ends(keys, &[], 4.0, 7.0);
    ends(keys, &["server.api.rejects={ 429 = 1 }"], 3.0, 10.0 + 20.0);
}

#[test]
fn a_hint_above_the_ceiling_is_clamped_ignored_or_final() {
    let keys =
        |over| format!("retry_after = \"obey\"\nretry_after_max = \"20s\"\nretry_after_over = \"{over}\"");
    ends(&keys("clamp"), &["server.api.retry_after=30s"], 4.0, 60.0);
    ends(&keys("ignore"), &["server.api.retry_after=30s"], 4.0, 7.0);
    ends(&keys("give-up"), &["server.api.retry_after=30s"], 1.0, 0.0);
    ends(&keys("give-up"), &["server.api.retry_after=20s"], 4.0, 60.0);
}

#[test]
fn a_hint_takes_jitter_or_a_formula() {
    let hint = ["server.api.retry_after=3s"];
    ends("retry_after = \"obey\"\nretry_after_jitter = { low = 1.5, high = 1.5 }", &hint, 4.0, 13.5);
    ends("retry_after = { formula = \"min(hint, wait + 0.5)\" }", &hint, 4.0, 1.5 + 2.5 + 3.0);
}

#[test]
fn a_hint_can_restart_the_backoff() {
    // Only the third answer, at 3 s, has a hint. The next wait is then 1 s instead of 8 s.
    let hint = [
        "policy.p.attempts=5",
        "duration=9s",
        "incident.i={ at = \"2s\", for = \"2s\", retry_after = \"5s\" }",
    ];
    ends("retry_after = \"obey\"", &hint, 5.0, 3.0 + 5.0 + 8.0);
    ends("retry_after = \"obey\"\nretry_after_restarts = true", &hint, 5.0, 3.0 + 5.0 + 1.0);
}

#[test]
fn each_kind_of_deadline_ends_at_its_own_time() {
    // With no deadline, attempts run over 0-1, 2-3, 5-6 and 10-11 s.
    for (kind, limit, attempts, seconds) in [
        ("interrupt", "5.5s", 3.0, 5.5),
        ("before-wait", "5.5s", 3.0, 6.0),
        ("before-wait", "4s", 2.0, 3.0),
        ("overshoot", "4s", 3.0, 6.0),
        ("shorten", "4s", 3.0, 5.0),
        ("total-wait", "3s", 3.0, 6.0),
    ] {
        ends(&format!("deadline = \"{limit}\"\ndeadline_kind = \"{kind}\""), &SLOW, attempts, seconds);
    }
}

#[test]
fn an_adaptive_rate_wakes_only_at_a_429() {
    // No rate has been measured, so it falls to the least, and each retry waits 2 s for its token.
    ends("adaptive = true", &["policy.p.base=0s", "server.api.rejects={ 429 = 1 }"], 4.0, 6.0);
    ends("adaptive = true", &["policy.p.base=0s"], 4.0, 0.0);
}

#[test]
fn a_retry_rate_postpones_retries() {
    // Of ten retries, two go at once and the rest follow half a second apart.
    let overrides = ["clients.web.count=10", "policy.p.attempts=2", "policy.p.base=0s"];
    ends("retry_rate = { rate = \"2/s\", burst = 2, scope = \"group\" }", &overrides, 20.0, 4.0);
}

#[test]
fn a_shared_seed_keeps_the_herd_together() {
    let text = format!("{REFUSED}jitter = \"full\"");
    let overrides = ["clients.web.count=100", "policy.p.attempts=2", "policy.p.base=100s", "duration=100s"];
    assert!(mean(&run(&text, &overrides).cells()[0], "peak_retry_rate") < 10.0);
    assert_exact(&format!("{text}\nshared_seed = true"), &overrides, &[("peak_retry_rate", 100.0)]);
}

#[test]
fn a_breaker_can_block_only_retries() {
    // Five requests, ten seconds apart. The first failure opens the breaker for good.
    let overrides = ["clients.web={ every = \"10s\" }", "duration=50s"];
    let keys = |blocks| format!("breaker = {{ failures = 1, open_for = \"1h\", blocks = \"{blocks}\" }}");
    ends(&keys("all"), &overrides, 1.0, 40.0);
    ends(&keys("retries"), &overrides, 5.0, 41.0);
}

#[test]
fn a_breaker_counts_only_what_it_is_told_to() {
    ends("breaker = { failures = 2, open_for = \"1h\" }", &[], 2.0, 3.0);
    ends("breaker = { failures = 2, open_for = \"1h\", counts = [500] }", &[], 4.0, 7.0);
}

#[test]
fn a_breakers_refusal_can_be_retried() {
    // The tries at 1 s and 3 s are refused unsent, and the one at 7 s is the probe.
    ends("breaker = { failures = 1, open_for = \"5s\", when_open = \"retry\" }", &[], 2.0, 7.0);
}

#[test]
fn a_failure_among_hedges_waits_or_acts() {
    // Attempts start at 0 and 0.6 s, and the first ends in a permanent error at 1 s.
    let overrides = [SLOW[0], "server.api.errors={ 400 = 1 }", "policy.p.attempts=2"];
    ends("hedge_after = \"600ms\"", &overrides, 2.0, 1.6);
    ends("hedge_after = \"600ms\"\nhedge_failure = \"act\"", &overrides, 2.0, 1.0);
}

const INNER: &str = "wraps = \"sdk\"\n[policy.sdk]\nattempts = 3\nwaits = [\"100ms\"]";

#[test]
fn wrapped_policies_multiply() {
    ends(INNER, &[], 12.0, 7.0 + 4.0 * 0.2);
    // The outer timeout cuts each inner request off after its second attempt.
    ends(INNER, &["policy.p.timeout=150ms"], 8.0, 7.0 + 4.0 * 0.15);
}

#[test]
fn a_key_protects_only_the_retries_inside_the_layer_that_made_it() {
    // Every reply comes after the inner timeout, so all twelve attempts are sent.
    let lost =
        ["server.api={ workers = 9, service_time = \"1ms\", reply_delay = \"1m\" }", "policy.sdk.timeout=1s"];
    for (key, executions) in [
        ("policy.p.idempotency=none", 12.0),
        ("policy.sdk.idempotency=key", 4.0),
        ("policy.p.idempotency=key", 1.0),
    ] {
        let figures = [("attempts", 12.0), ("executions", executions)];
        assert_exact(&format!("{REFUSED}{INNER}"), &[lost[0], lost[1], key], &figures);
    }
}
