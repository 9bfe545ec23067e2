//! Reads a NoCloud seed as a guest would: by the volume's label, and by its Joliet names.

use std::collections::BTreeMap;

const SECTOR: usize = 2048;

pub struct Seed {
    pub user_data: String,
    pub meta_data: String,
}

/// A number that is stored in both byte orders, which must agree.
fn number(bytes: &[u8], at: usize) -> Option<usize> {
    let (little, big) = (bytes.get(at..at + 4)?, bytes.get(at + 4..at + 8)?);
    let value = u32::from_le_bytes(little.try_into().ok()?);
    (value.to_be_bytes() == big).then_some(value as usize)
}

/// What a directory record points at.
fn extent<'a>(image: &'a [u8], record: &[u8]) -> Option<&'a [u8]> {
    image.get(number(record, 2)? * SECTOR..)?.get(..number(record, 10)?)
}

fn joliet_files<'a>(image: &'a [u8], descriptor: &[u8]) -> Option<BTreeMap<String, &'a [u8]>> {
    let (mut folder, mut files) = (extent(image, descriptor.get(156..190)?)?, BTreeMap::new());
    while let Some(length @ 34..) = folder.first().map(|it| usize::from(*it)) {
        let (record, rest) = folder.split_at_checked(length)?;
        if record[25] & 2 == 0 {
            let name = record.get(33..33 + usize::from(record[32]))?.as_chunks().0;
            let name =
                String::from_utf16(&Vec::from_iter(name.iter().copied().map(u16::from_be_bytes)));
            files.insert(name.ok()?.trim_end_matches(";1").to_owned(), extent(image, record)?);
        }
        folder = rest;
    }
    Some(files)
}

pub fn read_seed(image: &[u8]) -> Option<Seed> {
    let sectors = image.as_chunks::<SECTOR>().0;
    let descriptors = sectors.get(16..)?.iter().take_while(|it| it[1..7] == *b"CD001\x01");
    let of_type = |kind: u8| descriptors.clone().find(|it| it[0] == kind);
    let (primary, joliet, _terminator) = (of_type(1)?, of_type(2)?, of_type(255)?);
    let is_seed = matches!(primary[40..72].trim_ascii_end(), b"cidata" | b"CIDATA")
        && matches!(&joliet[88..91], b"%/@" | b"%/C" | b"%/E")
        && number(primary, 80)? <= sectors.len();
    let files = joliet_files(image, joliet).filter(|_| is_seed)?;
    let text = |name: &str| String::from_utf8(files.get(name)?.to_vec()).ok();
    Some(Seed { user_data: text("user-data")?, meta_data: text("meta-data")? })
}

impl Seed {
    /// A top-level value of the meta data. YAML reads bare digits as a number, which is no name.
    pub fn value(&self, key: &str) -> Option<&str> {
        let value =
            self.meta_data.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "))?;
        value.parse::<f64>().is_err().then(|| value.trim_matches(['"', '\'']))
    }
}
