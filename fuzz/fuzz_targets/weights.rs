#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| caffe2onnx::fuzzing::weights(bytes));
