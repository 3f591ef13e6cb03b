//! A report: the answer first, then charts, tables, assumptions and the scenario. As HTML, Markdown or text.

use base64::prelude::{BASE64_STANDARD, Engine};
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior};
use serde::Serialize;

use super::folder::Bundle;
use super::plot::figure::Figure;
use super::plot::{self};
use super::terminal::{Grid, paragraph};
use crate::analysis::assumptions;
use crate::error::{Error, Result};
use crate::scenario::Scenario;
use crate::words::printable;

/// Longer tables and answers are cut; the CSV files hold all.
const MAX_ROWS: usize = 300;

#[derive(Serialize)]
pub(crate) struct Table {
    pub(crate) title: String,
    pub(crate) caption: String,
    pub(crate) grid: Grid,
}

#[derive(Serialize)]
pub(crate) struct Listing {
    pub(crate) title: String,
    pub(crate) language: &'static str,
    pub(crate) text: String,
}

#[derive(Serialize)]
struct Chart {
    name: String,
    title: String,
    /// In base64. As an image it can run no script, and its font stays its own.
    svg: String,
}

#[derive(Serialize)]
pub(crate) struct Report {
    kind: &'static str,
    title: String,
    pub(crate) answer: Vec<String>,
    pub(crate) tables: Vec<Table>,
    pub(crate) listings: Vec<Listing>,
    pub(crate) assumptions: Vec<String>,
    charts: Vec<Chart>,
    repeat: String,
    scenario: String,
}

impl Report {
    /// `command` repeats the result from `scenario.toml`.
    pub(crate) fn new(kind: &'static str, scenario: &Scenario, command: &str, answer: Vec<String>) -> Report {
        let (version, seed) = (env!("CARGO_PKG_VERSION"), scenario.model().seed);
        Report {
            kind,
            title: printable(scenario.name()),
            answer: answer.iter().take(MAX_ROWS).map(|text| printable(text)).collect(),
            tables: Vec::new(),
            listings: Vec::new(),
            assumptions: assumptions::of(scenario).iter().map(|text| printable(text)).collect(),
            charts: Vec::new(),
            repeat: format!(
                "Save this as scenario.toml, and run `retrysim {command}` (version {version}). Its seed is {seed}."
            ),
            scenario: scenario.saved().0,
        }
    }

    pub(crate) fn add_table(&mut self, title: &str, caption: &str, mut grid: Grid) {
        let cut = if grid.rows.len() > MAX_ROWS {
            format!(" Only the first {MAX_ROWS} rows are shown.")
        } else {
            String::new()
        };
        grid.rows.truncate(MAX_ROWS);
        grid.rows.iter_mut().flatten().chain(&mut grid.header).for_each(|cell| *cell = printable(cell));
        self.tables.push(Table { title: title.into(), caption: format!("{caption}{cut}"), grid });
    }

    /// Adds the plots, `report.html` and `report.md`.
    pub(crate) fn add_to(mut self, bundle: &mut Bundle, figures: &[Figure]) -> Result<()> {
        let plots = plot::render_all(figures)?;
        let chart = |plot: &plot::Rendered| Chart {
            name: plot.name.clone(),
            title: plot.title.clone(),
            svg: BASE64_STANDARD.encode(&plot.svg),
        };
        self.charts = plots.iter().map(chart).collect();
        bundle.add_plots(plots);
        bundle.add(
            "report.html",
            self.html().map_err(|error| Error::Other(format!("cannot write the report: {error}")))?,
        );
        bundle.add("report.md", self.markdown());
        Ok(())
    }

    fn html(&self) -> Result<String, minijinja::Error> {
        let mut templates = Environment::new();
        templates.set_undefined_behavior(UndefinedBehavior::Strict);
        templates.render_named_str("report.html", include_str!("../../assets/report.html"), Serde(self))
    }

    fn markdown(&self) -> String {
        let mut text = format!("# {}\n\n", prose(&self.title));
        text.extend(self.answer.iter().map(|paragraph| prose(paragraph) + "\n\n"));
        text.extend(
            self.charts.iter().map(|chart| format!("![{}]({}.png)\n\n", prose(&chart.title), chart.name)),
        );
        for Table { title, caption, grid } in &self.tables {
            let line = |cells: &Vec<String>| {
                format!("| {} |\n", cells.iter().map(|cell| escaped(cell)).collect::<Vec<_>>().join(" | "))
            };
            let rule: String = (0..grid.header.len())
                .map(|column| if column < grid.labels { "---|" } else { "--:|" })
                .collect();
            text += &format!(
                "## {title}\n\n{}\n\n{}|{rule}\n{}\n",
                prose(caption),
                line(&grid.header),
                grid.rows.iter().map(line).collect::<String>()
            );
        }
        text.extend(
            self.listings.iter().map(|listing| {
                format!("## {}\n\n{}\n", listing.title, fenced(listing.language, &listing.text))
            }),
        );
        text += "## Assumptions\n\n";
        text.extend(self.assumptions.iter().map(|assumption| format!("- {}\n", prose(assumption))));
        text + &format!(
            "\n<details><summary>To repeat it</summary>\n\n{}\n\n{}\n</details>\n",
            prose(&self.repeat),
            fenced("toml", &self.scenario)
        )
    }

    /// The tables, the answer and the listings, for a terminal.
    pub(crate) fn text(&self) -> String {
        let mut text = paragraph(&self.title);
        text.extend(self.tables.iter().map(|table| {
            format!("\n{}\n{}", paragraph(&format!("{}. {}", table.title, table.caption)), table.grid.text())
        }));
        text.extend(self.answer.iter().map(|part| format!("\n{}", paragraph(part))));
        text.extend(
            self.listings
                .iter()
                .map(|listing| format!("\n{}\n{}", paragraph(&format!("{}:", listing.title)), listing.text)),
        );
        text
    }
}

fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '&' | '~' | '#' | '@' => format!("\\{c}"),
        _ => c.to_string(),
    };
    text.chars().map(escape).collect()
}

/// Plain names keep their backticks. Anything else between backticks is escaped like the rest.
fn prose(text: &str) -> String {
    let parts: Vec<&str> = text.split('`').collect();
    let is_name = |index: usize, part: &str| {
        index % 2 == 1
            && index + 1 < parts.len()
            && !part.is_empty()
            && part.chars().all(|c| c.is_alphanumeric() || " -_.=/%".contains(c))
    };
    parts
        .iter()
        .enumerate()
        .map(|(index, part)| if is_name(index, part) { format!("`{part}`") } else { escaped(part) })
        .collect()
}

fn fenced(language: &str, text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    format!("{fence}{language}\n{text}{fence}\n")
}
