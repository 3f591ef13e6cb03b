//! What the verdict and the warnings say.

use crate::support::*;

const FLAKY: &str = "duration = '60s'\nruns = 10\nclients.c.rate = '50/s'\n\
    server.s = { workers = 20, service_time = '50ms', late_errors = { 500 = '30%' } }\npolicy.once.attempts = 1\npolicy.thrice.attempts = 3\n";

fn verdict(overrides: &[&str]) -> String {
    run(FLAKY, overrides).verdict().join(" ")
}

#[track_caller]
fn says(text: &str, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "no `{phrase}` in: {text}"));
}

#[test]
fn giving_up_does_not_win_and_the_winners_faults_are_named() {
    says(&verdict(&[]), &["`thrice` did best, on success rate", "95% interval", "It is worse on duplicates"]);
}

#[test]
fn with_equal_success_duplicates_decide() {
    let overrides = ["policy.thrice.attempts=30", "policy.keyed={ attempts = 30, idempotency = 'key' }"];
    says(&verdict(&overrides), &["`keyed` did best, on duplicates: 0 against"]);
}

#[test]
fn a_difference_too_small_to_matter_is_a_tie() {
    says(
        &verdict(&["policy.once.attempts=20", "policy.thrice.attempts=21"]),
        &["too close to call", "more runs would not change"],
    );
}

#[test]
fn an_unclear_difference_says_how_many_runs_would_tell() {
    let noisy = [
        "runs=3",
        "duration=4s",
        "policy.once={ attempts = 3, waits = ['1s'], jitter = 'full' }",
        "policy.thrice={ extends = 'once', jitter = 'equal' }",
    ];
    says(&verdict(&noisy), &["too close to call: about ", " runs would tell"]);
    says(&verdict(&["runs=1"]), &["One run gives no interval"]);
}

#[test]
fn retries_are_not_blamed_for_overload_or_a_spent_quota() {
    let stall = [
        "server.s.late_errors={}",
        "policy.thrice.timeout=1s",
        "compare=['thrice']",
        "incident.i={ at = '5s', for = '5s', speed = 0 }",
    ];
    let with = |more| verdict(&[&stall[..], &[more]].concat());
    says(&with("server.s.workers=3"), &["the storm feeds itself"]);
    says(
        &with("server.s.workers=2"),
        &["already at or above its capacity (40/s), so retries are not the cause"],
    );
    says(&with("quota.limit=900"), &["the quota is spent", "ran out after"]);
}

const SOUND: &str = "duration = '60s'\nclients.c.rate = '50/s'\n\
    server.s = { workers = 20, service_time = { kind = 'lognormal', p50 = '50ms', p99 = '400ms' }, keys = { ttl = '1h' } }\n\
    incident.outage = { at = '10s', for = '5s', crash = true }\n\
    policy.p = { attempts = 5, timeout = '1s', backoff = 'exponential', base = '1s', jitter = 'equal', idempotency = 'key' }";

#[test]
fn a_sound_scenario_gets_no_warning() {
    assert_eq!(scenario(SOUND, &[]).warnings(), [""; 0]);
    assert_eq!(
        scenario(SOUND, &["policy.p.idempotency=none", "clients.c.side_effect=false"]).warnings(),
        [""; 0]
    );
    assert_eq!(
        scenario(SOUND, &["policy.p.idempotency=none", "policy.p.retry_on=['transient']"]).warnings(),
        [""; 0]
    );
}

#[test]
fn each_plain_mistake_gets_its_own_warning() {
    let front = [
        "server.front={ workers = 9, service_time = '1ms', calls = 's' }",
        "policy.outer={ attempts = 1, timeout = '3s' }",
        "clients.c.policy=outer",
    ];
    for (overrides, phrase) in [
        (&["policy.p.attempts=unlimited", "server.s.keys={}"][..], "unlimited attempts"),
        (&["policy.p.retry_on=['transient', 404]"], "permanent errors such as 404"),
        (&["policy.p.idempotency=none"], "with no key"),
        (&["server.s.keys=false"], "a key that `s` ignores"),
        (&["policy.p.timeout=390ms"], "below the normal p99"),
        (&front, "`p` below it can go on retrying for 20 s"),
        (&["server.s.keys.ttl=18s"], "last attempt 19 s after the first"),
        (&["incident.outage.for=30s"], "spent all its attempts before the incident `outage`"),
        (&["policy.p.backoff=none", "incident.outage.for=1s"], "never waits"),
    ] {
        let warnings = scenario(SOUND, overrides).warnings();
        assert!(warnings.len() == 1 && warnings[0].contains(phrase), "{overrides:?}: {warnings:?}");
    }
}
