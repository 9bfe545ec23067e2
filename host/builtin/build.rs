fn main() -> std::process::ExitCode {
    geass_pack::embed::every_driver_in("../..", &["drivers"])
}
