fn main() -> std::process::ExitCode {
    macp_mcp::cli::main()
}
