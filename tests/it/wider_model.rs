//! Devices, operators, replicas and the rest of the wider model, held to figures worked out by hand.

use crate::semantics::{ONE, one};
use crate::support::*;

const DROPPED: &str = "incident.i={ at = '10s', for = '1ms', drop = 1 }";

#[test]
fn devices_notice_late_and_reconnect() {
    one(
        &["clients.c={ count = 3, connected = { notice = '5s' } }", DROPPED],
        &[("requests", 3.0), ("finished_at_s", 18.0)],
    );
    let crash = [
        "clients.c={ connected = true }",
        "incident.i={ at = '10s', for = '5s', crash = true }",
        "policy.p={ attempts = 9, waits = ['2s'] }",
    ];
    one(&crash, &[("attempts", 4.0), ("finished_at_s", 17.0)]);
}

#[test]
fn backoff_resets_only_after_a_connection_has_lasted() {
    let flapping = [
        "clients.c={ connected = { lasts = '3s', wait_first = true } }",
        "policy.p={ attempts = 1, backoff = 'exponential', base = '1s' }",
    ];
    // Up for 3 s, a wait of 1 s and a handshake of 1 s.
    one(&flapping, &[("requests", 20.0)]);
    // Waits of 1, 2, 4, 8, 16 and 32 s, with 4 s between them.
    one(
        &[&flapping[..], &["clients.c.connected.stable_after=4s"]].concat(),
        &[("requests", 6.0), ("finished_at_s", 87.0)],
    );
}

#[test]
fn a_period_from_the_last_success_keeps_the_shift_that_an_outage_gave_it() {
    let job = [
        "clients.c.every=19s",
        "clients.c.every_from=success",
        "policy.p={ attempts = 2, waits = ['7s'] }",
        "incident.i={ at = '20s', for = '1s', crash = true }",
    ];
    // It starts at 0, 20, 47, 67 and 87 s.
    one(&job, &[("requests", 5.0), ("finished_at_s", 88.0)]);
    one(&[&job[..], &["policy.p.attempts=1"]].concat(), &[("requests", 6.0), ("finished_at_s", 100.0)]);
}

#[test]
fn jitter_on_the_period_spreads_the_echo() {
    let fleet = [
        "duration=15s",
        "bucket=1s",
        "clients.c={ count = 4000, every = '10s', every_jitter = 0.2 }",
        "server.s.workers=unlimited",
    ];
    let sandbox = Sandbox::new();
    run(ONE, &fleet).save(sandbox.path("out"), false).unwrap();
    for (second, row) in sandbox.rows("out/timeline.csv").iter().enumerate().take(15).skip(1) {
        assert_near(
            number(row, "new_requests_mean"),
            if (8..12).contains(&second) { 1_000.0 } else { 0.0 },
            25.0,
        );
    }
}

#[test]
fn a_slow_request_is_slow_on_every_attempt_and_work_has_a_price() {
    let slow = [
        "clients.c.slow={ share = 1, service_time = '1m' }",
        "policy.p={ attempts = 3, timeout = '5s' }",
        "server.s.cancel=always",
        "server.s.price_per_second=2",
    ];
    one(&slow, &[("executions", 0.0), ("work_cost", 30.0), ("cost", 30.0)]);
    one(&[&slow[..], &["quota={ limit = 9, price = 1 }"]].concat(), &[("cost", 33.0)]);
    one(&["server.s.price_per_second=2", "server.s.service_time=1h"], &[("work_cost", 400.0)]);
}

#[test]
fn a_sliding_window_that_counts_refusals_never_clears() {
    let poll = ["clients.c.every=4s", "server.s.rate_limit={ limit = 2, per = '10s', sliding = true }"];
    one(&poll, &[("succeeded", 17.0)]);
    one(&[&poll[..], &["server.s.rate_limit.count_refused=true"]].concat(), &[("succeeded", 2.0)]);
}

/// Six arrivals 400 ms apart, and a second of work each.
const CROWD: [&str; 3] = ["duration=2.1s", "drain=9s", "clients.c.every=400ms"];

#[test]
fn codel_shortens_the_wait_once_the_queue_stands() {
    // The queue stands from 0.4 s, so the one that joins at 2 s may wait only 100 ms, and misses its turn at 3 s.
    let with = |limit| [&CROWD[..], &["server.s.discipline=lifo", limit]].concat();
    one(
        &with("server.s.codel={ target = '100ms', interval = '1.5s' }"),
        &[("succeeded", 3.0), ("finished_at_s", 3.0)],
    );
    one(&with("server.s.max_wait=1.5s"), &[("succeeded", 4.0)]);
}

#[test]
fn adaptive_lifo_turns_only_once_the_queue_stands() {
    // That of 0.4 s is served at 1 s; from 2 s the newest goes first, and that of 0.8 s ends at 6 s.
    one(
        &[&CROWD[..], &["server.s.discipline=adaptive-lifo", "server.s.lifo_after=1s"]].concat(),
        &[("latency_max_s", 5.2)],
    );
}

#[test]
fn a_balancer_shares_the_load() {
    for balance in ["round-robin", "least-busy"] {
        one(
            &["clients.c.count=6", &format!("server.s.replicas={{ count = 3, balance = '{balance}' }}")],
            &[("finished_at_s", 2.0)],
        );
    }
    let random = ["clients.c.count=2", "server.s.replicas={ count = 2, balance = 'random' }", "runs=400"];
    assert_near(mean(&run(ONE, &random).cells()[0], "finished_at_s"), 1.5, 0.1);
}

#[test]
fn a_replica_dies_of_load_and_restarts_late() {
    // Three arrive and kill it. The fourth finds none up; alone in retrying, it gets in at 12 s.
    let overload = [
        "clients.c.count=4",
        "server.s.replicas={ count = 1, dies_above = 2, restart_after = '10s' }",
        "policy.p={ attempts = 9, waits = ['4s'], retry_on = [503] }",
    ];
    one(&overload, &[("gave_up_permanent", 3.0), ("latency_mean_s", 13.0)]);
}

#[test]
fn autoscaling_adds_replicas_after_its_lag() {
    // It looks at 5 s, and the second replica is up at 15 s. Until then one of each pair is refused.
    let pairs = ["clients.c={ count = 2, every = '2s' }", "server.s.queue=0", "server.s.service_time=1.5s"];
    let scaled =
        "server.s.replicas={ count = 1, autoscale = { max = 2, target = 0.5, every = '5s', lag = '10s' } }";
    one(&[&pairs[..], &[scaled, "duration=20s"]].concat(), &[("failed", 8.0), ("succeeded", 12.0)]);
}

#[test]
fn an_operator_adds_workers_drops_the_queue_or_turns_on_a_limit() {
    one(&["clients.c.count=9", "action.a={ at = '2s', workers = 7 }"], &[("finished_at_s", 3.0)]);
    one(
        &["clients.c.count=9", "action.a={ at = '2.5s', drop_queue = true }"],
        &[("succeeded", 3.0), ("failed", 6.0)],
    );
    one(
        &["clients.c.every=1s", "action.a={ at = '50s', rate_limit = { limit = 1, per = '10s' } }"],
        &[("succeeded", 55.0)],
    );
    one(
        &[
            "clients.c.every=1s",
            "clients.c.count=2",
            "server.s.replicas=1",
            "server.s.queue=0",
            "action.a={ at = '40s', replicas = 2 }",
        ],
        &[("failed", 40.0)],
    );
}

#[test]
fn a_pause_ramps_back_and_does_not_move_the_recovery_clock() {
    let paused = [
        "clients.c.rate=100/s",
        "server.s.workers=unlimited",
        "incident.i={ at = '5s', for = '5s', speed = 1 }",
        "action.a={ at = '20s', for = '10s', ramp = '20s', block = 1 }",
    ];
    let results = run(ONE, &paused);
    assert_near(mean(&results.cells()[0], "failed"), 1_000.0 + 1_000.0, 40.0);
    // Nine tenths of the way up the ramp, counted from the incident's end at 10 s.
    assert_near(mean(&results.cells()[0], "recovery_time_s"), 38.0, 1.0);
}

#[test]
fn devices_replicas_and_actions_show_in_the_timeline_and_plots() {
    let sandbox = Sandbox::new();
    let overrides = [
        "runs=1",
        "clients.c={ count = 4, connected = true }",
        DROPPED,
        "server.s.replicas=2",
        "action.grow={ at = '12s', replicas = 3 }",
    ];
    run(ONE, &overrides).save(sandbox.path("out"), true).unwrap();
    let rows = sandbox.rows("out/timeline.csv");
    assert_eq!([9, 10, 11, 12].map(|second| number(&rows[second], "connected_mean")), [4.0, 0.0, 2.0, 4.0]);
    assert_eq!([11, 12].map(|second| number(&rows[second], "replicas_up_mean")), [2.0, 3.0]);
    assert!(
        sandbox.read("out/replicas.svg").contains("action: grow")
            && sandbox.path("out/connected.png").exists()
    );
}

#[test]
fn a_story_tells_every_event_and_changes_no_result() {
    let text =
        ONE.replace("attempts = 1", "attempts = 2\npolicy.p.timeout = '600ms'\npolicy.p.waits = ['2s']");
    let sandbox = Sandbox::with("s.toml", text);
    let shown = unwrapped(&sandbox.ok(&["run", "s.toml", "--stories", "1"]));
    let story = "sent, timed out, waited 2 s, executed anyway, sent again, timed out, gave up (out of attempts), executed twice.";
    assert!(shown.contains(story), "{shown}");
    let executed: Vec<f64> = sandbox
        .rows("output/s/stories.csv")
        .iter()
        .filter(|row| row["event"] == "executed")
        .map(|row| number(row, "time_s"))
        .collect();
    assert!(executed == [1.0, 3.6] && sandbox.path("output/s/stories.png").exists());

    sandbox.write("s.toml", crate::cli::STORM);
    sandbox.ok(&["run", "s.toml", "--no-plots", "--out", "without"]);
    sandbox.ok(&["run", "s.toml", "--no-plots", "--out", "with", "--stories", "4"]);
    assert!(
        sandbox
            .files("without")
            .iter()
            .all(|(name, bytes)| name == ".retrysim" || sandbox.files("with")[name] == *bytes)
    );
    let beginnings: Vec<Row> =
        sandbox.rows("with/stories.csv").into_iter().filter(|row| row["event"] == "began").collect();
    assert_eq!(beginnings.iter().map(|row| &row["kind"][..3]).collect::<String>(), "unlunltyptyp".repeat(2));
}
