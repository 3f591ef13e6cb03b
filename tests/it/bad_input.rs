//! Bad input exits 2 before any work, with the line, the cause and a fix.

use proptest::prelude::*;
use retrysim::{Error, Experiment, Scenario};

use crate::support::*;

const GOOD: &str = r#"duration = "10s"
runs = 2
[clients.web]
rate = "20/s"
[server.api]
workers = 2
service_time = "10ms"
[policy.mine]
attempts = 3
"#;

#[test]
fn a_mistake_in_the_file_is_shown_on_its_line_with_a_fix() {
    for (old, new, line, cause, fix) in [
        ("workers", "wokers", 6, "unknown key `wokers`", "did you mean `workers`?"),
        ("[server.api]", "[servers.api]", 5, "unknown key `servers`", "did you mean `server`?"),
        ("\"10ms\"", "10", 7, "`10` has no unit", "\"10s\" or \"10ms\""),
        ("\"20/s\"", "20", 4, "`20` has no unit", "\"20/s\""),
        ("\"10ms\"", "10ms", 7, "not valid TOML", "need quotes"),
        ("\"10ms\"", "{ kind = \"exponential\", maen = \"1s\" }", 7, "unknown key `maen`", "`mean`"),
        ("\"10ms\"", "{ kind = \"uniform\", min = \"2s\", max = \"1s\" }", 7, "below `min`", "swap"),
        ("\"20/s\"", "\"20/s\"\ncalls = \"apo\"", 5, "no server is named `apo`", "`api`"),
        ("\"20/s\"", "\"20/s\"\nevery = \"1s\"", 5, "cannot be used together", "keep just one"),
        ("\"20/s\"", "\"20/s\"\npoison = 5", 5, "more than all", "\"5%\""),
        ("rate = \"20/s\"", "trace = \"gone.csv\"", 4, "there is no file", "relative to the scenario"),
        ("workers = 2", "workers =\u{a0}2", 6, "not valid TOML", "no-break space"),
        ("workers = 2", "workers = -2", 6, "out of range", "use 1 to"),
        ("workers = 2\n", "", 5, "`api` needs `workers`", "add `workers`"),
        ("workers = 2", "workers = 2\ncalls = \"api\"", 7, "cycle: api -> api", "remove one"),
        ("workers = 2", "workers = 2\nerrors = { 500 = 0.7, 503 = 0.7 }", 7, "more than 100%", "lower"),
        ("attempts = 3", "timeout = \"1s\"", 8, "needs `attempts` or `retries`", "add one"),
        ("attempts = 3", "extends = \"mine\"", 9, "cycle", "remove one"),
        ("attempts = 3", "attempts = 3\njitter = \"ful\"", 10, "not one of its choices", "`full`"),
        ("attempts = 3", "attempts = 3\nbackoff = \"linear\"", 8, "needs `base`", "add `base`"),
        (
            "attempts = 3",
            "attempts = 3\njitter = { formula = \"w * rnd()\" }",
            10,
            "unknown function",
            "`rand`",
        ),
        (
            "attempts = 3",
            "attempts = 3\n[sweep]\n\"clients.wbe.rate\" = [\"1/s\"]",
            11,
            "no [clients.wbe]",
            "`web`",
        ),
        ("attempts = 3", "attempts = 3\n[sweep]\n\"clients.web.rate\" = [\"1/s\",\n2]", 12, "no unit", "2/s"),
    ] {
        let sandbox = Sandbox::with("bad.toml", GOOD.replace(old, new));
        for command in ["run", "check"] {
            let message = sandbox.refused(&[command, "bad.toml"]);
            let (said, help) = message.split_once("help:").unwrap_or_default();
            assert!(
                said.contains(&format!("bad.toml:{line}:")) && said.contains(cause) && help.contains(fix),
                "{message}"
            );
        }
        assert!(!sandbox.path("output").exists());
    }
}

#[test]
fn a_mistake_in_an_override_is_shown_there() {
    let sandbox = Sandbox::with("s.toml", GOOD);
    for (argument, phrase) in [
        ("policy.mine.timout=1s", "did you mean `timeout`?"),
        ("policy.mien.timeout=1s", "did you mean `mine`?"),
        ("policy.mine.timeout=5", "has no unit"),
        ("server.api.workers=0", "out of range"),
        ("runs", "needs `=`"),
    ] {
        let message = sandbox.refused(&["run", "s.toml", "--set", argument]);
        assert!(
            message.contains("--set") && message.contains(argument) && message.contains(phrase),
            "{message}"
        );
    }
    assert!(sandbox.refused(&["run", "gone.toml"]).contains("gone.toml"));
    sandbox.refused(&["run", "s.toml", "--runs", "0"]);
}

#[test]
fn a_loop_in_which_no_time_passes_is_refused() {
    let sandbox = Sandbox::with("s.toml", GOOD.replace("attempts = 3", "attempts = \"unlimited\""));
    for (command, refusal) in [
        ("check", "server.api.rejects.503=1"),
        ("check", "server.api.queue=0"),
        ("check", "server.api.rate_limit={ limit = 1, per = '1s' }"),
        ("check", "incident.i={ at = '1s', for = '1s', crash = true }"),
        // Only a run shows this one.
        ("run", "server.api={ workers = 1, service_time = '0s', errors = { 500 = 1 } }"),
    ] {
        let message = sandbox.refused(&[command, "s.toml", "--set", refusal]);
        assert!(
            message.contains("policy `mine` would retry for ever") && message.contains("`network`"),
            "{message}"
        );
        sandbox.ok(&["run", "s.toml", "--no-plots", "--set", refusal, "--set", "server.api.network=50ms"]);
    }
    sandbox.ok(&["run", "s.toml", "--no-plots", "--set", "server.api.rejects.503=0.9"]);
    let thinks = ["run", "s.toml", "--set", "clients.web.think=0s", "--set", "quota.limit=5"];
    assert!(sandbox.refused(&thinks).contains("never pause"));
}

#[test]
fn a_scenario_past_a_limit_is_refused_with_the_key_to_change() {
    let many = format!("[{}]", (1..=200).map(|n| n.to_string()).collect::<Vec<_>>().join(", "));
    let (workers, queues) =
        (format!("sweep.server.api.workers={many}"), format!("sweep.server.api.queue={many}"));
    let keys = |count, value| (0..count).map(|n| format!("k{n} = {value}")).collect::<Vec<_>>().join(", ");
    let nested = format!("name={}1{}", "[".repeat(500), "]".repeat(500));
    for (overrides, phrase) in [
        (&["clients.web.count=6000000"][..], "`count`"),
        (&["bucket=1us"], "`bucket`"),
        (&["duration=200y"], "`duration`"),
        (&["duration=30d", "clients.web.rate=1e4/s"], "25,920,000,000 requests"),
        (&[&format!("sweep={{ {} }}", keys(1_001, "[1]"))], "more than 1,000 keys"),
        (&[&format!("policy.mine.on={{ {} }}", keys(501, "{}"))], "more than 500 entries"),
        (&[&workers, &queues], "more than 10,000 points"),
        (&[&workers, "runs=100000"], "lower `runs`"),
        (&[&workers, "bucket=1ms"], "widen `bucket`"),
        (&["incident.i={ at = '0s', for = '1ns', every = '2ns', speed = 0 }"], "`every`"),
    ] {
        let message = Scenario::parse(GOOD, "s", overrides).unwrap_err().to_string();
        assert!(message.contains(phrase), "{message}");
    }
    assert!(Scenario::parse(&format!("{nested}\n{GOOD}"), "s", &[]).is_err());
    assert!(
        Sandbox::with("s.toml", "#".repeat(5 << 20)).refused(&["check", "s.toml"]).contains("limit of 4 MB")
    );
}

#[test]
fn a_scenario_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::with("s.toml", GOOD);
    let result = || sandbox.ok(&["run", "s.toml", "--no-plots"]);
    let clean = result();
    let utf16: Vec<u8> = format!("\u{feff}{GOOD}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut gzip, GOOD.as_bytes()).unwrap();
    let loose = GOOD
        .replace("10s", "10 sec")
        .replace("20/s\"", "20 rps\"\ncalls = \"API\"")
        .replace("= 2\n", "= \"2\"\n")
        + "jitter = \"None\"";
    for variant in [
        format!("\u{feff}{GOOD}").into(),
        GOOD.replace('\n', "\r\n").into(),
        utf16,
        gzip.finish().unwrap(),
        loose.into(),
    ] {
        sandbox.write("s.toml", variant);
        assert_eq!(result(), clean);
    }
}

#[test]
fn a_comma_in_a_value_is_read_where_it_is_clear_and_refused_where_it_is_not() {
    let figures = |overrides: &[&str]| run(GOOD, overrides).cells()[0].values("latency_mean_s");
    for (key, clean, spellings) in [
        ("server.api.service_time", "1.5s", &["1,5s", "1,5 SEC", "1 500 ms", "1.500,0ms"][..]),
        ("clients.web.rate", "1500.5/min", &["1500,5/min", "1,500.5 Requests Per Minute"]),
        ("clients.web.poison", "0.125", &["12,5 %", "0,125"]),
        ("server.api.workers", "1000", &["1,000", "1 000", "1'000"]),
    ] {
        let wanted = figures(&[&format!("{key}={clean}")]);
        assert_ne!(wanted, figures(&[]));
        spellings
            .iter()
            .for_each(|value| assert_eq!(figures(&[&format!("{key}={value}")]), wanted, "{value}"));
    }
    for unclear in ["duration=1,500s", "clients.web.rate=1,500/s", "policy.mine.factor=1,500"] {
        let message = Scenario::parse(GOOD, "s", &[unclear]).unwrap_err().to_string();
        assert!(message.contains("decimal comma or a thousands separator"), "{message}");
    }
    let unquoted = Scenario::parse(&format!("{GOOD}factor = 1,5"), "s", &[]).unwrap_err().to_string();
    assert!(unquoted.contains("write a decimal point"), "{unquoted}");
}

const EXTREMES: [&str; 20] = [
    "0",
    "-1",
    "1e308",
    "nan",
    "inf",
    "18446744073709551616",
    "1000000000",
    "0.5",
    "''",
    "'0s'",
    "'1ns'",
    "'36500d'",
    "'-1s'",
    "'1e-300/s'",
    "'unlimited'",
    "'none'",
    "true",
    "[]",
    "{}",
    "1979-05-27",
];

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn any_value_anywhere_is_refused_or_runs(
        text in crate::invariants::any_scenario(),
        place in any::<prop::sample::Index>(),
        value in prop::sample::select(&EXTREMES[..]),
    ) {
        let values: Vec<usize> = text.match_indices("= ").map(|(at, _)| at + 2).collect();
        let start = *place.get(&values);
        let end = start + text[start..].find([',', '\n', '}']).unwrap();
        let text = format!("{}{value}{}", &text[..start], &text[end..]);
        if let Ok(scenario) = Scenario::parse(&text, "s", &["runs=1"]) {
            scenario.warnings();
            // Some extremes are valid and merely long, so the run is stopped after a few pulses.
            let pulses = std::sync::atomic::AtomicU32::new(0);
            let few = |_| pulses.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < 4;
            match Experiment::new(&scenario).threads(1).progress(&few).run() {
                Ok(results) => prop_assert!(!results.verdict().join(" ").contains("NaN")),
                Err(error) => prop_assert!(matches!(error, Error::Stopped | Error::Input(_)), "{error}"),
            }
        }
    }

    #[test]
    fn damaged_text_is_refused_with_a_place(at in 0..GOOD.len(), cut in 0..12usize, junk in "[\\[\\]{}=.,\"'#\n é\u{1b}a-z0-9]{0,6}") {
        let text = format!("{}{junk}{}", &GOOD[..at], &GOOD[(at + cut).min(GOOD.len())..]);
        if let Err(error) = Scenario::parse(&text, "s", &[]) {
            let message = error.to_string();
            prop_assert!(message.contains("--> s:") && message.contains("help: ") && !message.contains('\u{1b}'), "{message}");
        }
    }
}
