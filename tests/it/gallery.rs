//! Each rebuilt incident happens, and its fix works. The first cell is the incident, and the second the fix.

use crate::scenarios::{bundled, means};

fn before_and_after(name: &str, column: &str) -> [f64; 2] {
    means(&bundled(&format!("incidents/{name}"), &["runs=2"]), column)
}

#[test]
fn dynamodb_recovers_only_with_the_pause() {
    assert_eq!(before_and_after("dynamodb-2015", "recovered"), [0.0, 1.0]);
}

#[test]
fn canva_recovers_only_once_traffic_is_blocked() {
    assert_eq!(before_and_after("canva-2024", "recovered"), [0.0, 1.0]);
}

#[test]
fn google_clouds_tasks_start_only_once_they_are_throttled() {
    let [storm, throttled] = before_and_after("google-cloud-2025", "success_rate");
    assert!(storm < 0.1 && throttled == 1.0, "{storm} {throttled}");
}

#[test]
fn prometheus_sends_2000_calls_a_second_until_its_cap_is_raised() {
    let results = bundled("incidents/prometheus-remote-write", &["runs=2"]);
    let [short, long] = means(&results, "peak_retry_rate");
    assert!((1_900.0..2_200.0).contains(&short) && long < short / 3.0, "{short} {long}");
    assert_eq!(means(&results, "success_rate"), [1.0, 1.0]);
}

#[test]
fn elastic_agents_need_no_second_try_with_a_wider_window() {
    let [narrow, wide] = before_and_after("elastic-agent", "amplification");
    assert!(narrow > 1.3 && wide < 1.01, "{narrow} {wide}");
}

#[test]
fn amethyst_backs_off_once_a_connection_must_last() {
    let [flapping, fixed] = before_and_after("amethyst-relay", "attempts");
    assert!((flapping - 733.0).abs() <= 1.0 && (15.0..=25.0).contains(&fixed), "{flapping} {fixed}");
}

#[test]
fn jitter_below_the_cap_keeps_spreading_the_fleet() {
    let [together, spread] = before_and_after("jitter-at-the-cap", "served_99_at_s");
    assert!(spread < together * 0.7, "{together} {spread}");
}

#[test]
fn akash_charges_once_with_a_key_for_the_purchase() {
    assert_eq!(before_and_after("akash-top-ups", "max_copies"), [3.0, 1.0]);
}

#[test]
fn one_lambda_message_costs_1500_without_a_dead_letter_queue() {
    let [endless, bounded] = before_and_after("lambda-no-dead-letters", "cost");
    assert!((endless - 1_500.0).abs() < 15.0 && bounded < 50.0, "{endless} {bounded}");
}

#[test]
fn daikins_limit_clears_only_for_a_client_that_stops() {
    let [blocked, patient] = before_and_after("daikin-sliding-window", "succeeded");
    assert!(blocked < 250.0 && patient > 700.0, "{blocked} {patient}");
}

#[test]
fn a_dropped_retry_after_loses_two_thirds_of_the_batch() {
    assert_eq!(before_and_after("retry-after-ceiling", "succeeded"), [50.0, 150.0]);
}

#[test]
fn reconnecting_devices_need_jitter_and_pay_for_a_short_cap_in_attempts() {
    let results = bundled(
        "reconnect-storm",
        &["runs=1", "sweep.policy.backoff.cap=['30s', '5m']", "sweep.policy.backoff.jitter=['none', 'full']"],
    );
    let [.., long_plain, long_jittered] = means::<4>(&results, "success_rate");
    let [_, short, _, long] = means(&results, "amplification");
    assert!(long_plain < 0.6 && long_jittered == 1.0 && short > 2.0 * long, "{long_plain} {short} {long}");
}
