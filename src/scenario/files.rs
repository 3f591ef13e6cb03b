//! The other files that a scenario names. Each is read once, however many points use it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::Result;
use crate::input::recording::Choice;
use crate::input::series::Unit;
use crate::input::stamp::DateOrder;
use crate::input::trace;
use crate::model::Trace;
use crate::settings::{Fields, Key, Node, Shape, key, words_of};
use crate::units::Time;

const TRACE_KEYS: &[Key] = &[
    key("file", Shape::Text, "", "a file of arrival times, or of rates over time"),
    key("unit", words_of::<Unit>(), "", "what the values are, if the file does not say"),
    key("series", Shape::Text, "", "the series to replay: its number, or a part of its name"),
    key("block", Shape::Number, "", "the run to replay, where one was appended to another"),
    key("dates", words_of::<DateOrder>(), "", "how to read a date such as 01/02/2024"),
];

pub(super) const TRACE_SHAPE: Shape = Shape::Either(&Shape::Text, &Shape::Table(TRACE_KEYS));

#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    /// None if no file may be read.
    folder: Option<PathBuf>,
    /// From `[files]`: where a name is really to be found.
    aliases: BTreeMap<String, String>,
    used: BTreeMap<String, PathBuf>,
    traces: BTreeMap<(String, Choice), Arc<Trace>>,
    samples: BTreeMap<String, Arc<[Time]>>,
}

impl Files {
    pub(super) fn beside(folder: &Path) -> Files {
        Files { folder: Some(folder.into()), ..Files::default() }
    }

    /// What has been read so far, with no way to read more.
    pub(super) fn sealed(&self) -> Files {
        Files { traces: self.traces.clone(), samples: self.samples.clone(), ..Files::default() }
    }

    pub(super) fn read_aliases(&mut self, document: &Node) -> Result<()> {
        for entry in document.get("files").map_or(&[][..], Node::entries) {
            self.aliases.insert(entry.key.clone(), entry.text()?);
        }
        Ok(())
    }

    fn locate(&mut self, node: &Node) -> Result<PathBuf> {
        let name = node.text()?;
        let Some(folder) = &self.folder else {
            return Err(
                node.error("files cannot be read from here", "save the scenario and use `retrysim run`")
            );
        };
        let target = self.aliases.get(&name).unwrap_or(&name);
        let path = [target.clone(), target.replace('\\', "/")].map(|target| folder.join(target));
        let Some(path) = path.iter().find(|path| path.is_file()) else {
            return Err(node.error(
                format!("there is no file {}", path[0].display()),
                "paths are relative to the scenario",
            ));
        };
        self.used.insert(name, path.clone());
        Ok(path.clone())
    }

    pub(super) fn trace(&mut self, node: &mut Node) -> Result<Arc<Trace>> {
        let (file, choice) = if node.is_table() {
            let mut fields = Fields::open(node, TRACE_KEYS)?;
            if fields.has("series") {
                fields.refuse("block", "cannot be used with `series`")?;
            }
            let choice = Choice {
                unit: fields.given("unit", |node| node.choice())?,
                dates: fields.given("dates", |node| node.choice())?,
                part: fields.table.get("series").or(fields.table.get("block")).map(Node::label),
            };
            (fields.need("file")?.clone(), choice)
        } else {
            (node.clone(), Choice::default())
        };
        let known = (file.text()?, choice);
        if !self.traces.contains_key(&known) {
            let path = self.locate(&file)?;
            let is_plain = known.1 == Choice::default();
            let trace = if is_plain { trace::read_trace(&path) } else { trace::read_chosen(&path, &known.1) };
            self.traces.insert(known.clone(), trace?.into());
        }
        Ok(self.traces[&known].clone())
    }

    /// Sorted.
    pub(super) fn samples(&mut self, node: &Node) -> Result<Arc<[Time]>> {
        let name = node.text()?;
        if !self.samples.contains_key(&name) {
            let path = self.locate(node)?;
            let mut samples = trace::read_samples(&path)?;
            samples.sort_unstable();
            self.samples.insert(name.clone(), samples.into());
        }
        Ok(self.samples[&name].clone())
    }

    /// For each file used: its name in the scenario, a safe name for its copy, and its path.
    pub(super) fn copies(&self) -> Vec<(String, String, PathBuf)> {
        let copy = |((name, path), number): ((&String, &PathBuf), usize)| {
            let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
            let safe: String =
                last.chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c)).take(80).collect();
            (name.clone(), format!("input-{number}-{safe}"), path.clone())
        };
        self.used.iter().zip(1..).map(copy).collect()
    }
}
