#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| retrysim::fuzz::cells(bytes));
