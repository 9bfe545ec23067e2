use geass_host::{Catalogue, DriverFile};

use crate::error::Result;

pub fn built_in() -> Result<Catalogue> {
    let files = geass_builtin::DRIVERS.iter().map(|(_, bytes)| DriverFile::parse(*bytes));
    Ok(files.collect::<Result<_, _>>()?)
}
