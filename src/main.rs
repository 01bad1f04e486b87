fn main() -> std::process::ExitCode {
    caffe2onnx::cli::main(std::env::args_os()).into()
}
