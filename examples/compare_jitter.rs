//! Compares three jitters on a herd, through the library: `cargo run --example compare_jitter`.

use retrysim::{Error, Experiment, Scenario};

const HERD: &str = r#"
    duration = "2m"
    clients.fleet = { count = 2000, burst_at = "0s", side_effect = false }
    server.api = { workers = 20, queue = 50, service_time = "100ms", network = "5ms" }
    policy.none = { attempts = 8, backoff = "exponential", base = "1s", cap = "30s" }
    policy.full = { extends = "none", jitter = "full" }
    policy.equal = { extends = "none", jitter = "equal" }
"#;

fn main() -> Result<(), Error> {
    let scenario = Scenario::parse(HERD, "herd", &["runs=10"])?;
    let results = Experiment::new(&scenario).run()?;
    let success = |cell: &retrysim::Cell| cell.estimate("success_rate").map_or(0.0, |estimate| estimate.mean);
    for cell in results.cells() {
        println!("{:>6}: {:5.1}% succeed", cell.policy(), success(cell) * 100.0);
    }
    println!("{}", results.verdict()[0]);
    assert!(success(&results.cells()[1]) > 3.0 * success(&results.cells()[0]), "jitter should save the herd");
    Ok(())
}
