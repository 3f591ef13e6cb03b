//! Presets against the waits that were measured from the libraries, and in use in a scenario.

use serde_json::Value;

use crate::support::*;

fn measured() -> Vec<Row> {
    rows(include_str!("../data/measured-waits.csv"))
}

fn listed() -> Vec<Value> {
    let json: Value = serde_json::from_str(&Sandbox::new().ok(&["presets", "--json"])).unwrap();
    json["presets"].as_array().unwrap().clone()
}

#[test]
fn waits_agree_with_those_measured_from_each_library() {
    let (sandbox, measured) = (Sandbox::new(), measured());
    for series in measured.chunk_by(|a, b| (&a["preset"], &a["hint"]) == (&b["preset"], &b["hint"])) {
        let name = &series[0]["preset"];
        let mut arguments = vec!["schedule", "--preset", name, "--no-limits", "--rows", "8", "--csv"];
        for (flag, column) in [("--retry-after", "hint"), ("--retry-after-on", "hinted_attempt")] {
            arguments.extend([flag, &series[0][column]].iter().filter(|_| !series[0][column].is_empty()));
        }
        let got = rows(&sandbox.ok(&arguments));
        assert_eq!(got.len(), 8, "{name}");
        for (got, wanted) in got.iter().zip(series) {
            let [least, mean, greatest] =
                ["min_s", "mean_s", "max_s"].map(|c| number(got, c) - number(wanted, c));
            // curl was timed by the wall clock.
            let (slack, on_mean) =
                if name.starts_with("curl") { (0.15, 0.15) } else { (1e-9, 0.02 * number(wanted, "mean_s")) };
            assert!(
                mean.abs() <= on_mean && least <= slack && greatest >= -slack,
                "{got:?} against {wanted:?}"
            );
            let near = slack + 0.01 * number(wanted, "max_s");
            assert!(least >= -near && greatest <= near, "loose bounds: {got:?} against {wanted:?}");
        }
    }
}

#[test]
fn only_presets_with_measurements_claim_them() {
    let measured = measured();
    for preset in listed() {
        assert_eq!(
            preset["measured"],
            measured.iter().any(|row| preset["name"] == row["preset"]),
            "{preset}"
        );
        assert!(["summary", "library", "version", "source"].iter().all(|key| preset[key] != ""), "{preset}");
    }
}

const FLAKY: &str = r#"
    duration = "5s"
    drain = "30d"
    runs = 1
    clients.web.rate = "20/s"
    server.api = { workers = 9, service_time = "5ms", network = "1ms", retry_after = "1s", rejects = { 503 = "30%", 429 = "10%", refused = "20%" } }
"#;

#[test]
fn each_printed_preset_fits_the_terminal_and_behaves_as_its_name_does() {
    let sandbox = Sandbox::new();
    let list = sandbox.ok(&["presets"]);
    for preset in listed() {
        let name = preset["name"].as_str().unwrap();
        let text = sandbox.ok(&["presets", name]);
        assert!(
            list.contains(name) && text.lines().chain(list.lines()).all(|line| line.chars().count() <= 100)
        );
        let results = run(&format!("{FLAKY}\n[policy.named]\npreset = \"{name}\"\n{text}"), &[]);
        assert!(mean(cell(&results, name), "peak_retry_rate") > 0.0, "{name} never retried");
        for column in ["attempts", "succeeded", "latency_mean_s"] {
            assert_eq!(mean(cell(&results, "named"), column), mean(cell(&results, name), column), "{name}");
        }
    }
}

#[test]
fn doubts_are_marked() {
    let sandbox = Sandbox::new();
    assert!(sandbox.ok(&["presets", "make"]).contains("# Unverified: The defaults of 3 retries"));
    assert!(sandbox.ok(&["presets", "grpc"]).contains("# Approximated: A retryPolicy has no defaults"));
}

fn always(outcome: &str, clients: u32, keys: &str) -> String {
    format!(
        "duration = \"1s\"\ndrain = \"30d\"\nclients.web = {{ count = {clients}, burst_at = \"0s\" }}
         server.api = {{ workers = 1, service_time = \"1s\", rejects = {{ {outcome} = 1 }} }}\n[policy.p]\n{keys}"
    )
}

#[test]
fn each_library_retries_only_what_it_should() {
    for (name, outcome, attempts) in [
        ("stripe", "429", 1.0),
        ("stripe", "409", 3.0),
        ("istio", "503", 1.0),
        ("istio", "refused", 3.0),
        ("urllib3", "503", 1.0),
        ("curl", "refused", 1.0),
        ("go-retryablehttp", "501", 1.0),
        ("go-retryablehttp", "505", 5.0),
        ("shell-http", "404", 1.0),
        ("shell-http", "429", 5.0),
        ("shell-fixed", "404", 5.0),
        ("sidekiq", "400", 26.0),
    ] {
        assert_exact(&always(outcome, 1, &format!("preset = \"{name}\"")), &[], &[("attempts", attempts)]);
    }
}

#[test]
fn budgets_come_with_their_presets_and_can_be_changed_in_part() {
    // 500 tokens buy 35 retries at 14, or 100 at 5. Finagle allows 100, and a fifth of the 200 requests.
    for (name, outcome, retries) in [
        ("aws-standard", "503", 35.0),
        ("aws-standard", "429", 100.0),
        ("finagle", "503", 140.0),
        ("envoy", "503", 3.0),
    ] {
        let keys = format!("preset = \"{name}\"\nbudget.scope = \"group\"\nmin_wait = \"1ms\"");
        assert_exact(&always(outcome, 200, &keys), &[], &[("attempts", 200.0 + retries)]);
    }
}

#[test]
fn own_keys_override_a_presets() {
    // 1 + 2 + ... + 128
    let keys =
        "preset = \"google-api-core\"\nattempts = 9\ndeadline = \"none\"\njitter = \"none\"\ncap = \"none\"";
    assert_exact(&always("503", 1, keys), &[], &[("attempts", 9.0), ("finished_at_s", 255.0)]);
    assert_exact(&always("503", 1, "preset = \"p-retry\"\nattempts = 2"), &[], &[("finished_at_s", 1.0)]);
}

#[test]
fn an_unknown_preset_suggests_the_nearest() {
    let sandbox = Sandbox::with("s.toml", always("503", 1, "preset = \"aws-standrad\""));
    let error = sandbox.refused(&["check", "s.toml"]);
    assert!(error.contains("s.toml:6") && error.contains("did you mean `aws-standard`?"), "{error}");
    assert!(sandbox.refused(&["presets", "botocore"]).contains("`aws-standard`"));
    assert!(sandbox.refused(&["schedule", "--preset", "strip"]).contains("`stripe`"));
}
