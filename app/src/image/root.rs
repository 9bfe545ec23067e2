//! The files of the image: the program, the libraries that it links to, and the trusted certificates.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use geass_host::pem::Pem;
use geass_model::Arch;
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object};

use crate::files;

pub(super) const PROGRAM: &str = "/usr/local/bin/geass";
pub(super) const LIBRARIES: &str = "/usr/lib";
pub(super) const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
const MAX_PROGRAM_BYTES: u64 = 1 << 30;

pub(super) struct Root {
    pub architecture: Arch,
    /// By absolute path.
    pub files: BTreeMap<String, Vec<u8>>,
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    files::read_bytes(path, MAX_PROGRAM_BYTES)
}

impl Root {
    pub fn of(binary: &Path) -> Result<Self, String> {
        let program = read(binary)?;
        let not_linux =
            "it is no 64-bit Linux program; give a `geass` that was built for the nodes";
        let elf = ElfFile64::<Endianness>::parse(&*program).map_err(|_| not_linux)?;
        let architecture = match elf.architecture() {
            Architecture::X86_64 => Arch::Amd64,
            Architecture::Aarch64 => Arch::Arm64,
            other => return Err(format!("it is for {other:?}, and nodes are amd64 or arm64")),
        };
        let mut headers = elf.elf_program_headers().iter();
        let loader = headers.find_map(|it| it.interpreter(elf.endian(), &*program).ok()?);
        let mut files = BTreeMap::from([(CERTIFICATES.to_owned(), certificates()?)]);
        if let Some(loader) = loader.map(String::from_utf8_lossy) {
            files.extend(libraries(&loader, binary)?);
        }
        files.insert(PROGRAM.to_owned(), program);
        Ok(Self { architecture, files })
    }
}

/// Those that this computer trusts.
fn certificates() -> Result<Vec<u8>, String> {
    let found = rustls_native_certs::load_native_certs().certs;
    let mut blocks =
        Vec::from_iter(found.iter().map(|it| Pem::new("CERTIFICATE", it.to_vec()).to_string()));
    blocks.sort();
    blocks.dedup();
    if blocks.is_empty() {
        return Err(
            "this computer has no CA certificates to put beside it; install ca-certificates"
                .to_owned(),
        );
    }
    Ok(blocks.concat().into_bytes())
}

/// The loader, and what it says that the program needs.
fn libraries(loader: &str, binary: &Path) -> Result<Vec<(String, Vec<u8>)>, String> {
    let cure = "run this on Linux of that architecture, or give a statically linked program";
    let name = loader.rsplit('/').next().unwrap_or_default();
    // The path comes from the file, so only glibc's own loader is run. It lists, as for `ldd`, and starts nothing.
    if !loader.starts_with("/lib") || loader.contains("..") || !name.starts_with("ld-linux") {
        return Err(format!("its loader {loader:?} is not glibc's; {cure}"));
    }
    let binary = fs::canonicalize(binary).map_err(|error| error.to_string())?;
    let listed = Command::new(loader)
        .arg(binary)
        .env_remove("LD_PRELOAD")
        .env("LD_TRACE_LOADED_OBJECTS", "1")
        .output();
    let listed =
        listed.map_err(|error| format!("cannot run its loader {loader}: {error}; {cure}"))?;
    if !listed.status.success() {
        return Err(format!("its loader cannot list its libraries ({}); {cure}", listed.status));
    }
    let mut all = vec![(loader.to_owned(), read(Path::new(loader))?)];
    for line in String::from_utf8_lossy(&listed.stdout).lines() {
        let Some((name, place)) =
            line.trim().split_once(" => ").filter(|(name, _)| !name.contains('/'))
        else {
            continue;
        };
        let (path, _) = place
            .rsplit_once(" (")
            .ok_or_else(|| format!("its library {name} is missing; {cure}"))?;
        all.push((format!("{LIBRARIES}/{name}"), read(Path::new(path))?));
    }
    Ok(all)
}
