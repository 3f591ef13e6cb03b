//! Bytes to text and tables, however people and spreadsheets have saved them. Every reader starts here.

pub(crate) mod number;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod trace;
