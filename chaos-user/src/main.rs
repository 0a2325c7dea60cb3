fn main() -> std::process::ExitCode {
    chaos_user::main()
}
