//! Each defence, held to figures worked out by hand. The scenario is `semantics::ONE` with changes.

use crate::semantics::{ONE, one};
use crate::support::*;

const DOWN: &str = "server.s.rejects.503=1";

#[test]
fn a_budget_is_per_client_unless_the_group_shares_it() {
    let policy =
        "policy.p={ attempts = 9, waits = ['1s'], budget = { kind = 'tokens', size = 4, cost = 2 } }";
    one(&[DOWN, policy, "clients.c.count=3"], &[("attempts", 9.0), ("gave_up_budget", 3.0)]);
    one(&[DOWN, policy, "clients.c.count=3", "policy.p.budget.scope=group"], &[("attempts", 5.0)]);
}

#[test]
fn each_kind_of_budget_allows_its_own_number_of_retries() {
    for (budget, attempts) in [
        // All ten are sent before any fails. Four failures leave more than half.
        ("kind = 'throttle', size = 10", 14.0),
        ("kind = 'ratio', ratio = '20%', floor = '0.1/s'", 13.0),
        // Two keep their places to the end, for two more attempts each.
        ("kind = 'concurrent', ratio = '20%'", 14.0),
    ] {
        let policy =
            format!("policy.p={{ attempts = 3, waits = ['1s'], budget = {{ {budget}, scope = 'group' }} }}");
        one(&[DOWN, &policy, "clients.c.count=10"], &[("attempts", attempts)]);
    }
}

#[test]
fn an_open_breaker_fails_requests_unsent_or_parks_them() {
    // Failures at 0, 1 and 2 s open it. The probe at 12 s fails, and that at 22 s closes it.
    let outage = [
        "clients.c.every=1s",
        "server.s={ workers = 99, service_time = '1ms' }",
        "incident.i={ at = '0s', for = '15s', crash = true }",
        "policy.p.breaker={ failures = 3, open_for = '10s' }",
    ];
    one(
        &outage,
        &[("gave_up_breaker", 18.0), ("attempts", 82.0), ("breaker_openings", 2.0), ("recovery_time_s", 7.0)],
    );
    let parking = [&outage[..], &["policy.p.breaker.when_open=park"]].concat();
    one(
        &parking,
        &[("failed", 4.0), ("attempts", 100.0), ("latency_max_s", 18.001), ("peak_attempt_rate", 19.0)],
    );
}

#[test]
fn hedges_count_as_attempts_and_the_first_success_abandons_the_rest() {
    let hedged = ["server.s.workers=9", "policy.p={ attempts = 3, hedge_after = '300ms' }"];
    one(&hedged, &[("latency_mean_s", 1.0), ("duplicates", 2.0), ("wasted_work", 2.0 / 3.0)]);
    one(
        &[&hedged[..], &["server.s.cancel=always"]].concat(),
        &[("duplicates", 0.0), ("wasted_work", 1.1 / 2.1)],
    );
    one(
        &[&hedged[..], &["policy.p.budget={ kind = 'tokens', size = 1 }"]].concat(),
        &[("attempts", 2.0), ("succeeded", 1.0)],
    );
}

#[test]
fn a_failure_is_retried_only_when_no_hedge_is_left() {
    // Sent at 0, 0.6 and 1.2 s; the last fails at 2.2 s.
    one(
        &["server.s.workers=9", "server.s.errors.500=1", "policy.p={ attempts = 3, hedge_after = '600ms' }"],
        &[("finished_at_s", 2.2)],
    );
}

#[test]
fn retry_after_is_ignored_obeyed_floored_or_added() {
    for (mode, hint, total) in [
        ("ignore", "5s", 2.0),
        ("obey", "1s", 1.0),
        ("floor", "1s", 2.0),
        ("floor", "5s", 5.0),
        ("add", "5s", 7.0),
    ] {
        let policy = format!("policy.p={{ attempts = 2, waits = ['2s'], retry_after = '{mode}' }}");
        one(&[DOWN, &policy, &format!("server.s.retry_after={hint}")], &[("finished_at_s", total)]);
    }
}

#[test]
fn rate_limits_send_their_own_hints() {
    let base = ["clients.c.count=3", "server.s.workers=9", "policy.p={ attempts = 9, retry_after = 'obey' }"];
    let with = |limit| [&base[..], &[limit]].concat();
    one(
        &with("server.s.rate_limit={ limit = 1, per = '10s' }"),
        &[("attempts", 6.0), ("finished_at_s", 21.0)],
    );
    one(
        &with("server.s.rate_limit={ rate = '0.4/s', burst = 2 }"),
        &[("attempts", 4.0), ("finished_at_s", 4.0)],
    );
    one(&with("server.s.rate_limit={ limit = 1, per = '10s', scope = 'client' }"), &[("attempts", 3.0)]);
}

#[test]
fn waiting_for_a_slot_counts_in_latency_but_not_against_the_deadline() {
    let slots = [
        "duration=1s",
        "drain=9s",
        "clients.c.every=250ms",
        "clients.c.concurrency=1",
        "server.s.workers=9",
        "policy.p.deadline=1.5s",
    ];
    one(&slots, &[("succeeded", 4.0), ("latency_max_s", 3.25)]);
}

#[test]
fn dead_letters_are_kept_and_redriven_once_at_their_pace() {
    let outage = ["clients.c.count=3", "incident.i={ at = '0s', for = '5s', crash = true }"];
    let with = |letters| [&outage[..], &[letters]].concat();
    one(
        &with("policy.p.dead_letter=true"),
        &[("dead_lettered", 3.0), ("failed", 0.0), ("gave_up_attempts", 3.0)],
    );
    // Sent again at 4, 6 and 8 s; the first is too early.
    let figures =
        [("redriven", 3.0), ("dead_lettered", 1.0), ("gave_up_attempts", 1.0), ("latency_mean_s", 8.0)];
    one(&with("policy.p.dead_letter={ redrive_at = '4s', rate = '30/min' }"), &figures);
}

#[test]
fn stop_and_ask_trades_duplicates_for_false_failures() {
    let lost = [
        "server.s.late_errors.silence=1",
        "policy.p={ attempts = 3, timeout = '2s', retry_on = ['transient'] }",
    ];
    one(&lost, &[("duplicates", 0.0), ("false_failures", 1.0), ("gave_up_permanent", 1.0)]);
}

#[test]
fn lifo_serves_the_newest_and_max_wait_sheds_the_oldest() {
    let three = ["duration=1s", "drain=9s", "clients.c.every=400ms"];
    one(&three, &[("latency_max_s", 2.2)]);
    one(&[&three[..], &["server.s.discipline=lifo"]].concat(), &[("latency_max_s", 2.6)]);
    one(&[&three[..], &["server.s.max_wait=700ms"]].concat(), &[("succeeded", 2.0), ("finished_at_s", 2.0)]);
}

#[test]
fn cancelling_drops_queued_or_running_work() {
    for (cancel, executions) in [("never", 3.0), ("queued", 1.0), ("always", 0.0)] {
        one(
            &["clients.c.count=3", "policy.p.timeout=500ms", &format!("server.s.cancel={cancel}")],
            &[("executions", executions)],
        );
    }
}

#[test]
fn refusals_at_the_door_slow_the_next_attempt_and_shedding_does_not() {
    let costly = ["clients.c.count=5", "server.s.reject_cost=100ms"];
    one(&[&costly[..], &["server.s.queue=1"]].concat(), &[("finished_at_s", 2.3)]);
    one(&[&costly[..], &["server.s.max_wait=1.5s"]].concat(), &[("finished_at_s", 2.0)]);
}

#[test]
fn a_key_in_flight_conflicts_waits_or_races() {
    let keyed = ["server.s.workers=9", "policy.p={ attempts = 2, timeout = '600ms', idempotency = 'key' }"];
    let with = |keys| [&keyed[..], &[keys]].concat();
    one(
        &with("server.s.keys.in_flight=conflict"),
        &[("failed", 1.0), ("executions", 1.0), ("finished_at_s", 0.6)],
    );
    one(
        &with("server.s.keys.in_flight=wait"),
        &[("latency_mean_s", 1.0), ("executions", 1.0), ("wasted_work", 0.0)],
    );
    one(&with("server.s.keys.in_flight=race"), &[("duplicates", 1.0)]);
}

#[test]
fn a_finished_key_is_answered_until_it_expires() {
    let keyed =
        ["server.s.late_errors.500=1", "policy.p={ attempts = 2, waits = ['5s'], idempotency = 'key' }"];
    one(&keyed, &[("latency_mean_s", 6.0), ("duplicates", 0.0)]);
    one(&[&keyed[..], &["server.s.keys.ttl=4s"]].concat(), &[("duplicates", 1.0)]);
    one(&[&keyed[..], &["server.s.keys=false"]].concat(), &[("duplicates", 1.0)]);
}

const CHAIN: [&str; 3] = [
    "server.front={ workers = 1, service_time = '0s', calls = 'middle' }",
    "server.middle={ workers = 9, service_time = '0s', calls = 's' }",
    "policy.p.attempts=3",
];

#[test]
fn three_layers_of_three_attempts_make_27() {
    one(
        &[&CHAIN[..], &[DOWN]].concat(),
        &[("attempts", 3.0), ("backend_attempts", 27.0), ("peak_retry_rate", 26.0)],
    );
    one(
        &[&CHAIN[..], &["server.s.rejects.404=1"]].concat(),
        &[("backend_attempts", 1.0), ("gave_up_permanent", 1.0)],
    );
}

#[test]
fn a_calling_server_holds_its_worker_and_passes_on_the_class_of_failure() {
    one(&[&CHAIN[..], &["clients.c.count=3", "server.s.workers=9"]].concat(), &[("finished_at_s", 3.0)]);
    for (failure, retry_on, attempts) in [("reset", 504, 3.0), ("reset", 502, 1.0), ("429", 502, 3.0)] {
        let (fails, own) = (
            format!("server.s.rejects.{failure}=1"),
            format!("policy.own={{ attempts = 3, retry_on = [{retry_on}] }}"),
        );
        one(&[&CHAIN[..], &[&fails, &own, "clients.c.policy=own"]].concat(), &[("attempts", attempts)]);
    }
}

#[test]
fn cancelling_reaches_down_a_chain() {
    let cancels = ["server.front.cancel=always", "server.middle.cancel=always", "server.s.cancel=always"];
    let own = ["policy.own={ attempts = 1, timeout = '500ms' }", "clients.c.policy=own"];
    one(&[&CHAIN[..], &cancels, &own].concat(), &[("executions", 0.0), ("backend_attempts", 1.0)]);
}

#[test]
fn a_trace_replays_times_or_rates() {
    let sandbox = Sandbox::with("s/t.toml", ONE.replace("burst_at = '0s'", "trace = 'times.csv'"));
    sandbox.write("s/times.csv", "time_s\n7.5\n2\n2\n250\n");
    sandbox.write("s/rates.csv", "time_s,rate_per_s\n0,10\n20,0\n90,100\n");
    sandbox.ok(&[
        "run",
        "s/t.toml",
        "--no-plots",
        "--set",
        "sweep.clients.c.trace=['times.csv', 'rates.csv']",
    ]);
    let summary = sandbox.rows("output/t/summary.csv");
    assert_eq!([number(&summary[0], "requests_mean"), number(&summary[0], "finished_at_s_mean")], [3.0, 8.5]);
    assert_near(number(&summary[1], "requests_mean"), 1_200.0, 25.0);
}
