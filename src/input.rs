//! Bytes to text and tables, however people and spreadsheets have saved them. Every reader starts here.

mod access_log;
mod curve;
mod date;
mod k6_json;
mod locust;
mod prometheus;
pub(crate) mod recording;
mod request_table;
pub(crate) mod requests;
pub(crate) mod series;
mod series_table;
pub(crate) mod stamp;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod trace;
