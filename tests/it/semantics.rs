//! Small scenarios with no chance in them, held to figures worked out by hand.

use crate::support::*;

/// One request at 0 s, one worker, a second of work, one attempt.
pub const ONE: &str = "duration = '100s'\nclients.c.burst_at = '0s'\n\
    server.s = { workers = 1, service_time = '1s' }\npolicy.p.attempts = 1\n";

#[track_caller]
pub fn one(overrides: &[&str], figures: &[(&str, f64)]) {
    assert_exact(ONE, overrides, figures);
}

#[test]
fn a_reply_at_the_instant_of_its_timeout_is_in_time() {
    one(
        &["server.s.network=250ms", "server.s.reply_delay=500ms", "policy.p.timeout=2s"],
        &[("succeeded", 1.0)],
    );
    one(&["policy.p.timeout=999999999ns"], &[("failed", 1.0), ("false_failures", 1.0), ("wasted_work", 1.0)]);
}

#[test]
fn a_full_queue_refuses() {
    one(
        &["clients.c.count=5", "server.s.queue=2"],
        &[("succeeded", 3.0), ("latency_mean_s", 2.0), ("served_50_at_s", 4.0)],
    );
}

#[test]
fn speed_acts_on_work_under_way_and_overlaps_multiply() {
    let a = "incident.a={ at = '500ms', for = '2s', speed = 0.5 }";
    one(&["incident.a={ at = '500ms', for = '5s', speed = 0 }"], &[("finished_at_s", 6.0)]);
    one(&[a], &[("finished_at_s", 1.5)]);
    one(&[a, "incident.b={ at = '0s', speed = '50%' }"], &[("finished_at_s", 3.0)]);
}

#[test]
fn a_ramp_does_half_the_work_of_full_speed() {
    one(
        &["server.s.service_time=8s", "incident.a={ at = '0s', for = '2s', speed = 0, ramp = '10s' }"],
        &[("finished_at_s", 15.0)],
    );
}

#[test]
fn the_latency_curve_speeds_up_what_is_left_when_a_job_leaves() {
    // The first runs alone for 0.5 s, both share for 1 s, and the second finishes alone.
    let shared =
        ["clients.d={ burst_at = '500ms' }", "server.s.workers=2", "server.s.slowdown={ sigma = 1 }"];
    one(&shared, &[("latency_mean_s", 1.5), ("finished_at_s", 2.0)]);
    one(&["clients.c.count=2", "server.s.slowdown={ sigma = 1, by = 'inside' }"], &[("finished_at_s", 3.0)]);
}

#[test]
fn a_crash_resets_those_inside_and_refuses_the_rest() {
    let crash = [
        "clients.c.count=2",
        "incident.a={ at = '500ms', for = '2s', crash = true }",
        "policy.p={ attempts = 3, waits = ['1s'] }",
    ];
    one(&crash, &[("attempts", 6.0), ("executions", 2.0), ("finished_at_s", 4.5)]);
    one(
        &[&crash[..], &["policy.p.retry_on=['transient']"]].concat(),
        &[("gave_up_permanent", 2.0), ("executions", 0.0)],
    );
}

#[test]
fn lost_workers_finish_their_work_and_the_latest_incident_wins() {
    let lost = ["clients.c.count=6", "server.s.workers=3", "incident.a={ at = '500ms', workers = 1 }"];
    one(&lost, &[("finished_at_s", 4.0)]);
    one(&[&lost[..], &["incident.b={ at = '1.25s', workers = 3 }"]].concat(), &[("finished_at_s", 2.25)]);
}

#[test]
fn each_outcome_map_fails_at_its_own_stage() {
    let thrice = "policy.p.attempts=3";
    one(&[thrice, "server.s.rejects.503=1"], &[("finished_at_s", 0.0), ("executions", 0.0)]);
    one(&[thrice, "server.s.errors.503=1"], &[("finished_at_s", 3.0), ("executions", 0.0)]);
    one(
        &[thrice, "server.s.late_errors.503=1"],
        &[("duplicates", 2.0), ("max_copies", 3.0), ("false_failures", 1.0)],
    );
    one(&[thrice, "server.s.rejects.silence=1"], &[("unfinished", 1.0)]);
}

#[test]
fn harmless_repeats_are_load_but_never_duplicates() {
    let overrides = ["policy.p.attempts=3", "server.s.late_errors.503=1", "clients.c.side_effect=false"];
    one(&overrides, &[("amplification", 3.0), ("duplicates", 0.0), ("false_failures", 0.0)]);
}

#[test]
fn invalid_requests_are_permanent_and_poison_costs_work() {
    one(&["policy.p.attempts=3", "clients.c.invalid=1"], &[("attempts", 1.0), ("gave_up_permanent", 1.0)]);
    one(
        &["policy.p.attempts=3", "clients.c.poison=1"],
        &[("finished_at_s", 3.0), ("gave_up_attempts", 1.0), ("executions", 0.0)],
    );
}

#[test]
fn one_of_each_round_of_contenders_commits() {
    one(
        &["clients.c.count=4", "server.s.workers=4", "server.s.contention=optimistic", "policy.p.attempts=9"],
        &[("attempts", 10.0), ("finished_at_s", 4.0)],
    );
}

#[test]
fn a_deadline_ends_an_attempt_and_refuses_a_wait_that_would_reach_it() {
    one(&["policy.p.deadline=400ms"], &[("gave_up_deadline", 1.0), ("finished_at_s", 0.4)]);
    one(
        &["server.s.errors.500=1", "policy.p={ attempts = 9, waits = ['2s'], deadline = '6s' }"],
        &[("attempts", 2.0), ("finished_at_s", 4.0)],
    );
}

#[test]
fn nothing_after_the_drain_counts() {
    one(
        &["duration=1s", "drain=1s", "clients.c.count=5"],
        &[("succeeded", 2.0), ("unfinished", 3.0), ("executions", 2.0)],
    );
}

#[test]
fn periodic_and_thinking_clients_stop_at_the_duration() {
    one(&["clients.c.every=10s", "clients.c.count=3"], &[("requests", 30.0), ("peak_attempt_rate", 3.0)]);
    one(&["clients.c.think=4s"], &[("requests", 20.0), ("finished_at_s", 100.0)]);
}

#[test]
fn a_quota_stops_requests_until_it_is_renewed() {
    let quota = ["clients.c.every=10s", "quota={ limit = 3, used = 1, per = '50s', price = 2.5 }"];
    one(
        &quota,
        &[("quota_used", 5.0), ("cost", 12.5), ("quota_exhausted_at_s", 10.0), ("gave_up_quota", 5.0)],
    );
}

#[test]
fn a_check_costs_a_round_trip_and_a_unit_but_no_attempt() {
    let late = [
        "server.s.network=100ms",
        "server.s.reply_delay=1m",
        "quota.limit=9",
        "policy.p={ attempts = 3, timeout = '2s', idempotency = 'check' }",
    ];
    one(&late, &[("attempts", 1.0), ("quota_used", 2.0), ("latency_mean_s", 2.2)]);
}

#[test]
fn extends_overrides_rival_keys_and_merges_partial_tables() {
    let policies = [
        "server.s.rejects.503=1",
        "policy.p={ attempts = 2, backoff = 'linear', base = '9s', budget = { kind = 'tokens', size = 1 } }",
        "policy.q={ extends = 'p', retries = 8, waits = ['1s'], budget = { size = 4 } }",
        "compare=['q']",
    ];
    one(&policies, &[("attempts", 5.0), ("finished_at_s", 4.0), ("gave_up_budget", 1.0)]);
}

#[test]
fn recovery_has_three_answers() {
    let storm = "duration = '100s'\ndrain = '5s'\nruns = 4\nclients.c.rate = '90/s'\npolicy.p = { attempts = 2, timeout = '1s' }\n\
        server.s = { workers = 30, service_time = '100ms' }\nincident.i = { at = '10s', for = '10s', speed = 0 }";
    let results = run(storm, &["sweep.clients.c.rate=['90/s', '139/s', '200/s']"]);
    let [recovers, drains, stuck] = results.cells() else { panic!("three points") };
    // The stall leaves 1,710 attempts, which fall by 300 - 180 a second until the wait is under 1 s.
    assert_near(mean(recovers, "recovery_time_s"), 12.0, 2.0);
    assert_eq!([mean(drains, "recovered"), mean(drains, "stuck"), mean(stuck, "stuck")], [0.0, 0.0, 1.0]);
    assert_near(mean(drains, "recovery_estimate_s"), (139.0 * 19.0 - 270.0) / 22.0, 30.0);
    assert_eq!(stuck.estimate("recovery_estimate_s"), None);
}

#[test]
fn thirty_idle_days_cost_nothing_but_their_requests() {
    one(
        &["duration=30d", "clients.c.every=10d"],
        &[("succeeded", 3.0), ("finished_at_s", 20.0 * 86_400.0 + 1.0)],
    );
}
