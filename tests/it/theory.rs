//! The engine against queueing theory. Each mean must lie within about four standard errors of its formula.

use crate::support::*;

#[track_caller]
fn agrees(clients: &str, server: &str, policy: &str, figures: &[(&str, f64)]) {
    let text = format!(
        "duration = '3000s'\nruns = 12\nclients.c = {{ {clients} }}\nserver.s = {{ {server} }}\npolicy.p = {{ {policy} }}"
    );
    let results = run(&text, &[]);
    for (column, exact) in figures {
        let estimate = results.cells()[0].estimate(column).unwrap();
        let (low, high) = estimate.interval.unwrap();
        assert!(high - low < exact * 0.15, "{column} is too noisy to test anything");
        assert_near(estimate.mean, *exact, high - low + exact * 0.004);
    }
}

const EXPONENTIAL: &str = "service_time = { kind = 'exponential', mean = '100ms' }";
const ONCE: &str = "attempts = 1";

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

#[test]
fn one_worker_has_exponential_latency() {
    let figures =
        [("latency_mean_s", 0.25), ("latency_p50_s", 0.25 * std::f64::consts::LN_2), ("requests", 18_000.0)];
    agrees("rate = '6/s'", &format!("workers = 1, {EXPONENTIAL}"), ONCE, &figures);
}

#[test]
fn any_service_time_follows_pollaczek_and_khinchine() {
    for (service, second_moment) in [
        ("'100ms'", 0.01),
        ("{ kind = 'uniform', min = '0s', max = '200ms' }", 0.04 / 3.0),
        ("{ kind = 'normal', mean = '100ms', sd = '20ms' }", 0.0104),
        ("{ kind = 'samples', values = ['20ms', '20ms', '260ms'] }", 0.0228),
    ] {
        let mean = 0.1 + 6.0 * second_moment / (2.0 * 0.4);
        for discipline in ["fifo", "lifo"] {
            let server = format!("workers = 1, service_time = {service}, discipline = '{discipline}'");
            agrees("rate = '6/s'", &server, ONCE, &[("latency_mean_s", mean)]);
        }
    }
}

#[test]
fn several_workers_follow_erlang_c() {
    let (load, workers) = (2.0f64, 3);
    let top = load.powi(workers) / factorial(workers) / (1.0 - load / 3.0);
    let waits = top / (top + (0..workers).map(|n| load.powi(n) / factorial(n)).sum::<f64>());
    agrees(
        "rate = '20/s'",
        &format!("workers = 3, {EXPONENTIAL}"),
        ONCE,
        &[("latency_mean_s", 0.1 + waits / 10.0)],
    );
}

#[test]
fn no_queue_follows_erlang_b_whatever_the_service_time() {
    let lost = (8.0 / factorial(3)) / (0..=3).map(|n| 2f64.powi(n) / factorial(n)).sum::<f64>();
    agrees(
        "rate = '20/s'",
        "workers = 3, queue = 0, service_time = '100ms'",
        ONCE,
        &[("success_rate", 1.0 - lost)],
    );
}

#[test]
fn a_slowdown_equal_to_the_crowd_is_processor_sharing() {
    let server =
        "workers = 'unlimited', service_time = '100ms', slowdown = { points = [[1, 1], [1001, 1001]] }";
    agrees("rate = '5/s'", server, ONCE, &[("latency_mean_s", 0.2)]);
}

#[test]
fn thinking_clients_follow_mean_value_analysis() {
    let (mut latency, mut queue) = (0.0, 0.0);
    for clients in 1..=8 {
        latency = 0.1 * (1.0 + queue);
        queue = f64::from(clients) / (1.0 + latency) * latency;
    }
    let figures = [("latency_mean_s", latency), ("requests", 3000.0 * 8.0 / (1.0 + latency))];
    agrees(
        "count = 8, think = { kind = 'exponential', mean = '1s' }",
        &format!("workers = 1, {EXPONENTIAL}"),
        ONCE,
        &figures,
    );
}

#[test]
fn two_queues_in_a_row_add_their_latencies() {
    let text = "duration = '3000s'\nruns = 10\nclients.c.rate = '5/s'\npolicy.p.attempts = 1\n\
        server.front = { workers = 'unlimited', service_time = '50ms', calls = 'back' }\n\
        server.back = { workers = 1, service_time = { kind = 'exponential', mean = '100ms' } }";
    assert_near(mean(&run(text, &[]).cells()[0], "latency_mean_s"), 0.25, 0.006);
}

#[test]
fn independent_failures_give_a_geometric_series() {
    let figures =
        [("amplification", 1.0 + 0.4 + 0.16), ("success_rate", 1.0 - 0.064), ("duplicates", 15_000.0 * 0.56)];
    agrees(
        "rate = '5/s'",
        "workers = 9, service_time = '1ms', late_errors = { 500 = 0.4 }",
        "attempts = 3",
        &figures,
    );
}

#[test]
fn a_load_spike_and_its_ramp_add_their_area() {
    let text = "duration = '100s'\nclients.c.rate = '100/s'\nserver.s = { workers = 9, service_time = '1ms' }\n\
        policy.p.attempts = 1\nincident.i = { at = '10s', for = '10s', every = '50s', load = 3, ramp = '20s' }";
    assert_near(mean(&run(text, &[]).cells()[0], "requests"), 10_000.0 + 2.0 * (2_000.0 + 2_000.0), 100.0);
}
