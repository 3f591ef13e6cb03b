//! Tests through the public library and the real binary, as one program so that it links once.

mod support;
