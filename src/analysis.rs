//! Questions answered from models and experiments.

pub(crate) mod findings;
pub(crate) mod ranking;
pub(crate) mod schedule;
pub(crate) mod story;
pub(crate) mod verdict;
pub(crate) mod warnings;
