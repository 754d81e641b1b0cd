#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| tenure::checks::proxy(input));
