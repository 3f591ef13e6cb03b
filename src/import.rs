//! Other systems' configuration files, read as policies with those systems' own defaults and clamps.

mod aws;
mod draft;
mod envoy;
mod grpc;
mod istio;
mod n8n;
mod resilience4j;
mod spring;
mod syntax;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::error::{Error, Origin, Result};
use crate::input::text;
use crate::scenario::standalone::{Policies, table_text};
pub(crate) use draft::Draft;
use tree::Item;

pub(crate) struct Imported {
    pub(crate) file: String,
    pub(crate) format: &'static str,
    pub(crate) policies: Vec<Draft>,
}

/// A format that is written in YAML or JSON.
struct Format {
    name: &'static str,
    /// Whether a table, at any depth, shows that the file is in this format.
    is_sign: fn(&Item) -> bool,
    /// Takes the list of the file's documents.
    read: fn(&Item) -> Result<Vec<Draft>>,
    /// Where its retry settings would be.
    wanted: &'static str,
}

/// An n8n workflow can hold any data, and Istio's resources can hold Envoy's, so those come first.
const FORMATS: [Format; 5] = [n8n::FORMAT, istio::FORMAT, resilience4j::FORMAT, grpc::FORMAT, envoy::FORMAT];

const KNOWN: &str = "give a gRPC service config, Envoy routes or clusters, an Istio VirtualService, \
                     resilience4j YAML, an n8n workflow or an AWS config file";

impl Imported {
    pub(crate) fn load(path: &Path) -> Result<Imported> {
        let source = text::read(path)?;
        let (format, mut policies) = if aws::is_ini(source.text()) {
            (aws::NAME, aws::read(&source)?)
        } else {
            let root = Item::parse(&source)?;
            let Some(format) = FORMATS.iter().find(|format| !root.find(format.is_sign).is_empty()) else {
                let cause = if root.children().iter().all(Item::is_null) {
                    "the file is empty"
                } else {
                    "the file has no retry settings in a format that retrysim knows"
                };
                return Err(Error::in_file(path, None, cause, KNOWN));
            };
            let policies = (format.read)(&root)?;
            if policies.is_empty() {
                let cause = format!("the file reads as {}, but has no retry settings", format.name);
                return Err(Error::in_file(
                    path,
                    None,
                    cause,
                    format!("nothing is retried without {}", format.wanted),
                ));
            }
            (format.name, policies)
        };
        let (mut taken, mut copies) = (BTreeSet::new(), BTreeMap::new());
        for policy in &mut policies {
            let stem = policy.name.clone();
            while !taken.insert(policy.name.clone()) {
                let copy = copies.entry(stem.clone()).or_insert(1);
                *copy += 1;
                policy.name = format!("{stem}-{copy}");
            }
            check(policy, &source)?;
        }
        Ok(Imported { file: path.display().to_string(), format, policies })
    }
}

/// What is printed must be a policy that a scenario accepts.
fn check(policy: &Draft, source: &Origin) -> Result<()> {
    match Policies::parse(&Origin::whole("", table_text(&policy.name, &policy.keys))) {
        Err(Error::Input(mistake)) => {
            let cause = format!("these settings make no valid policy: {}", mistake.cause());
            Err(source.line(policy.line).error(cause, mistake.fix()))
        }
        other => other.map(drop),
    }
}
