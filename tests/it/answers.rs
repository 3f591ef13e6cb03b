//! `[expect]`, `capacity`, `tune` and the reports.

use serde_json::Value;

use crate::cli::STORM;
use crate::support::*;

fn json(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_str(&sandbox.ok(&[arguments, &["--json", "--no-plots"]].concat())).unwrap()
}

#[test]
fn a_failed_bound_is_shown_with_its_interval_and_exits_1() {
    let sandbox = Sandbox::with(
        "s.toml",
        format!("{STORM}[expect]\nlatency_p99_s = '< 10s'\n[expect.once]\namplification = '== 1'\n"),
    );
    assert!(sandbox.ok(&["run", "s.toml", "--no-plots"]).contains("Every [expect] line holds."));
    let output = sandbox.run(&[
        "run",
        "s.toml",
        "--no-plots",
        "--set",
        "expect.success_rate=>= 50%",
        "--set",
        "expect.recovery_time_s=<= 1h",
    ]);
    let shown = unwrapped(&output.stdout);
    assert_eq!((output.status, shown.matches("FAILED:").count()), (1, 2), "{shown}");
    assert!(shown.contains("`naive` misses success_rate >= 50%: it is ") && shown.contains("(95% interval "));
    assert!(shown.contains("`naive` misses recovery_time_s <= 1h: it is empty in 4 of 4 runs"));
    for (line, fix) in [
        ("expect.sucess_rate=> 1%", "`success_rate`"),
        ("expect.latency_p99_s=< 2", "2s"),
        ("expect.onse.stuck=== 0", "`once`"),
        ("expect.stuck=0", ">= 0"),
    ] {
        assert!(sandbox.refused(&["check", "s.toml", "--set", line]).contains(fix), "{line}");
    }
}

/// The worked case of `docs/capacity.md`.
const STALL: &str = "duration = '60s'\nruns = 4\nclients.web.rate = '135/s'\nserver.db = { workers = 30, service_time = '100ms' }\n\
    incident.stall = { at = '10s', for = '10s', speed = 0 }\npolicy.one-retry = { retries = 1, timeout = '1s' }\n";

#[test]
fn capacity_finds_the_limits_that_the_fluid_model_gives() {
    let sandbox = Sandbox::with("s.toml", STALL);
    let found = json(
        &sandbox,
        &[
            "capacity",
            "s.toml",
            "--recover-within",
            "2m",
            "--chance",
            "80%",
            "--growth",
            "1%",
            "--worker-price",
            "10",
        ],
    );
    let row = &sandbox.rows("output/s-capacity/capacity.csv")[0];
    assert_eq!(number(row, "raw_rate"), 300.0);
    assert!((285.0..=300.0).contains(&number(row, "calm_rate")));
    // A stall leaves 19 r attempts, which fall by 300 - 2 r a second until 300 are left.
    let safe = number(row, "safe_rate");
    assert_near(safe, 36_300.0 / 259.0, 3.0);
    assert!(number(row, "safe_rate_low") <= safe && safe < number(row, "safe_rate_high"));
    assert_near(number(row, "never_recovers_rate"), 147.0, 5.0);
    assert_near(number(row, "today_recovery_time_s"), 76.0, 8.0);
    assert_near(number(row, "longest_incident_s"), 14.5, 2.5);
    assert_near(number(row, "months_left"), (safe / 135.0 - 1.0) / 0.01, 0.2);
    assert_eq!([number(row, "fewest_workers"), number(row, "workers_price")], [30.0, 300.0]);
    let service = &found["sensitivity"][0];
    assert_near(service["if_lower"].as_f64().unwrap() / safe, 1.25, 0.06);
    assert_near(service["if_higher"].as_f64().unwrap() / safe, 1.0 / 1.2, 0.05);
}

#[test]
fn capacity_sizes_the_workers_for_a_load_that_is_too_high() {
    let sandbox = Sandbox::with("s.toml", STALL.replace("135/s", "280/s"));
    let found = json(&sandbox, &["capacity", "s.toml", "--recover-within", "1m", "--chance", "80%"]);
    assert_near(found["capacity"][0]["fewest_workers"].as_f64().unwrap(), 65.0, 2.0);
    let answer = found["answer"].to_string();
    assert!(answer.contains("is already") && answer.contains("Today it never recovers"), "{answer}");
}

#[test]
fn capacity_says_when_there_is_no_limit_to_find() {
    let calm = "duration = '20s'\nruns = 2\nclients.c.rate = '20/s'\nserver.s = { workers = 'unlimited', service_time = '10ms' }\npolicy.p.attempts = 1";
    let sandbox = Sandbox::with("s.toml", calm);
    let shown = unwrapped(&sandbox.ok(&["capacity", "s.toml"]));
    assert!(
        shown.contains("no calm limit lies in the range") && shown.contains("There is no incident"),
        "{shown}"
    );
    assert!(
        unwrapped(&sandbox.ok(&["capacity", "s.toml", "--set", "server.s.errors.500=0.5"]))
            .contains("holds at no load tried")
    );
    assert!(sandbox.refused(&["capacity", "s.toml", "--server", "z"]).contains("no server is named `z`"));
}

#[test]
fn tune_beats_the_naive_policy_on_fresh_seeds_and_its_table_runs() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["init", "retry-storm"]);
    let found =
        json(&sandbox, &["tune", "retry-storm.toml", "--runs", "10", "--set", "expect.latency_p99_s=<= 3s"]);
    assert_eq!(
        (&found["today"], &found["confirmed"], found["exports"].as_array().unwrap().len()),
        (&"naive".into(), &true.into(), 5)
    );
    let candidates = sandbox.rows("output/retry-storm-tune/candidates.csv");
    assert!(
        candidates.iter().any(|row| row["role"] == "today")
            && candidates.iter().any(|row| row["on_front"] == "1")
    );
    let text = sandbox.read("retry-storm.toml") + found["policy"].as_str().unwrap();
    let results = run(&text, &["runs=3", "seed=99", "compare=['naive', 'tuned']"]);
    let tuned = cell(&results, "tuned");
    assert!(
        mean(tuned, "stuck") == 0.0
            && mean(tuned, "success_rate") > 0.6
            && mean(tuned, "latency_p99_s") <= 3.1
    );
}

#[test]
fn tune_says_when_no_policy_can_help_and_ignores_the_threads() {
    let sandbox = Sandbox::with("s.toml", STORM.replace("60/s", "150/s"));
    let [one, three] = ["1", "3"].map(|threads| json(&sandbox, &["tune", "s.toml", "--threads", threads]));
    assert!(
        one == three
            && one["answer"][0].as_str().unwrap().starts_with("No client policy can help: the load on `db`")
    );
    // What is exported for Envoy and gRPC reads back as a config of that kind.
    for export in &one["exports"].as_array().unwrap()[..2] {
        assert!(serde_saphyr::from_str::<Value>(export["settings"].as_str().unwrap()).unwrap().is_object());
    }
}

#[test]
fn a_report_is_self_contained_and_starts_with_the_answer() {
    let sandbox = Sandbox::with("s.toml", STORM);
    sandbox.ok(&["run", "s.toml", "--seed", "7"]);
    let (html, markdown) = (sandbox.read("output/s/report.html"), sandbox.read("output/s/report.md"));
    let places = ["<code>once</code> did best", "<img", "<table", "Assumptions", "Its seed is 7"]
        .map(|part| html.find(part).unwrap());
    assert!(
        places.is_sorted()
            && !html.contains("http:")
            && !html.contains("https:")
            && html.matches("src=").count() == html.matches("src=\"data:").count()
    );
    assert!(
        markdown.starts_with("# s\n\n`once` did best")
            && markdown.contains("](load.png)")
            && markdown.contains("| naive |")
    );
    assert_eq!(json(&sandbox, &["run", "s.toml"])["summary"][1]["figures"]["amplification"]["mean"], 1.0);
}
