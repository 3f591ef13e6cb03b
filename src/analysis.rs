//! Questions answered from models and experiments.

pub(crate) mod assumptions;
pub(crate) mod capacity;
pub(crate) mod findings;
pub(crate) mod fit;
mod gate;
pub(crate) mod ordeal;
pub(crate) mod ranking;
pub(crate) mod search;
pub(crate) mod story;
pub(crate) mod timetable;
pub(crate) mod tune;
pub(crate) mod verdict;
pub(crate) mod warnings;
