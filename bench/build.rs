//! The operator's virtual-time harness keeps compiled drivers in a folder that Cargo names only for tests.

fn main() {
    let folder = std::env::var("OUT_DIR").expect("Cargo sets OUT_DIR");
    println!("cargo::rustc-env=CARGO_TARGET_TMPDIR={folder}");
    println!("cargo::rerun-if-changed=build.rs");
}
