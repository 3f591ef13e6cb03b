//! What the tests share: running a scenario's text, and running the binary in a scratch folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use retrysim::{Cell, Experiment, Results, Scenario};

pub fn scenario(text: &str, overrides: &[&str]) -> Scenario {
    Scenario::parse(text, "test", overrides).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn run(text: &str, overrides: &[&str]) -> Results {
    Experiment::new(&scenario(text, overrides))
        .threads(1)
        .run()
        .unwrap_or_else(|error| panic!("{error}\n{text}"))
}

pub fn cell<'a>(results: &'a Results, policy: &str) -> &'a Cell {
    results.cells().iter().find(|cell| cell.policy() == policy).expect("a policy of that name")
}

#[track_caller]
pub fn mean(cell: &Cell, column: &str) -> f64 {
    cell.estimate(column).unwrap_or_else(|| panic!("no run had {column}")).mean
}

#[track_caller]
pub fn assert_near(got: f64, wanted: f64, tolerance: f64) {
    assert!((got - wanted).abs() <= tolerance, "{got} is not {wanted} ± {tolerance}");
}

/// Runs a scenario once, and holds its first cell to figures worked out by hand.
#[track_caller]
pub fn assert_exact(text: &str, overrides: &[&str], figures: &[(&str, f64)]) {
    let results = run(text, &[&["runs=1"], overrides].concat());
    for (column, wanted) in figures {
        let got = mean(&results.cells()[0], column);
        assert!(
            (got - wanted).abs() <= 1e-7 * wanted.abs().max(1.0),
            "{column} is {got}, not {wanted}, with {overrides:?}"
        );
    }
}

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Property tests that draw the same cases every time.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub type Row = BTreeMap<String, String>;

pub fn rows(csv_text: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv_text.as_bytes()).deserialize().map(Result::unwrap).collect()
}

#[track_caller]
pub fn number(row: &Row, column: &str) -> f64 {
    row[column].parse().unwrap_or_else(|_| panic!("{column} is `{}`", row[column]))
}

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    fn of(command: &mut Command) -> Output {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Output {
            status: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

/// An empty folder in which the binary runs.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Sandbox {
        let sandbox = Sandbox::new();
        sandbox.write(name, content);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn rows(&self, name: &str) -> Vec<Row> {
        rows(&self.read(name))
    }

    /// Every file in a folder, by name.
    pub fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap);
        entries
            .map(|entry| {
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap_or_default())
            })
            .collect()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_retrysim"));
        command.args(arguments).current_dir(self.0.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Runs it in a shell that has first run `limits`, such as a `ulimit`.
    pub fn run_after(&self, limits: &str, arguments: &[&str]) -> Output {
        let script = format!("{limits}; exec \"$0\" \"$@\"");
        let mut shell = Command::new("sh");
        Output::of(
            shell
                .args(["-c", &script, env!("CARGO_BIN_EXE_retrysim")])
                .args(arguments)
                .current_dir(self.0.path()),
        )
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, 0, "{arguments:?}: {}", output.stderr);
        output.stdout
    }

    /// Standard error of a command that must be refused as bad input.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments);
        assert_eq!(output.status, 2, "{arguments:?}: {}{}", output.stdout, output.stderr);
        output.stderr
    }
}

/// Text with its line breaks undone, for finding a sentence in wrapped output.
pub fn unwrapped(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
