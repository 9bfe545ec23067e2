//! Writes an ISO 9660 image (ECMA-119) of a few files in one folder, with Joliet names.

const SECTOR: usize = 2048;
const FIRST_DESCRIPTOR: usize = 16;
/// After the two descriptors and their terminator, each tree has two path tables and a root.
const FIRST_TREE: usize = FIRST_DESCRIPTOR + 3;
const TREE_SECTORS: usize = 3;
const FIRST_FILE: usize = FIRST_TREE + 2 * TREE_SECTORS;
const PATH_TABLE_BYTES: usize = 10;
/// 1 January 2000. A real date would make each upload differ from the last.
const DATE: [u8; 7] = [100, 1, 1, 0, 0, 0, 0];

#[derive(Clone, Copy, PartialEq)]
enum Tree {
    /// Its names have no hyphen and no lower case, so cloud-init cannot use it.
    Primary,
    Joliet,
}

fn both_u16(value: u16) -> Vec<u8> {
    [value.to_le_bytes(), value.to_be_bytes()].concat()
}

fn both_u32(value: usize) -> Vec<u8> {
    [(value as u32).to_le_bytes(), (value as u32).to_be_bytes()].concat()
}

fn pad(image: &mut Vec<u8>) {
    image.resize(image.len().next_multiple_of(SECTOR), 0);
}

fn record(name: &[u8], sector: usize, bytes: usize, is_folder: bool) -> Vec<u8> {
    let length = (33 + name.len()).next_multiple_of(2);
    let flags = [if is_folder { 2 } else { 0 }, 0, 0];
    let (place, size, volume) = (both_u32(sector), both_u32(bytes), both_u16(1));
    let parts: [&[u8]; _] =
        [&[length as u8, 0], &place, &size, &DATE, &flags, &volume, &[name.len() as u8], name];
    let mut record = parts.concat();
    record.resize(length, 0);
    record
}

impl Tree {
    fn start(self) -> usize {
        FIRST_TREE + self as usize * TREE_SECTORS
    }

    fn root(self) -> usize {
        self.start() + 2
    }

    fn encode(self, text: &str) -> Vec<u8> {
        match self {
            Self::Primary => text.into(),
            Self::Joliet => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }

    /// A field of that many bytes, filled with blanks.
    fn field(self, text: &str, bytes: usize) -> Vec<u8> {
        let mut field = self.encode(&format!("{text:bytes$}"));
        field.truncate(bytes);
        field
    }

    fn file_name(self, name: &str) -> Vec<u8> {
        match self {
            Self::Primary => format!("{:.8}.;1", name.to_uppercase().replace('-', "_")).into(),
            Self::Joliet => self.encode(name),
        }
    }

    fn descriptor(self, label: &str, sectors: usize) -> Vec<u8> {
        let mut escapes = [0; 32];
        if self == Self::Joliet {
            escapes[..3].copy_from_slice(b"%/E");
        }
        let little = self.start() as u32;
        let parts: [&[u8]; _] = [
            &[1 + self as u8],
            b"CD001\x01\0",
            &self.field("", 32),
            &self.field(label, 32),
            &[0; 8],
            &both_u32(sectors),
            &escapes,
            // One volume in the set, and this is it.
            &both_u16(1).repeat(2),
            &both_u16(SECTOR as u16),
            &both_u32(PATH_TABLE_BYTES),
            &[little.to_le_bytes(), [0; 4], (little + 1).to_be_bytes(), [0; 4]].concat(),
            &record(&[0], self.root(), SECTOR, true),
            // No set, publisher, preparer or application; no copyright, abstract or bibliography.
            &self.field("", 128).repeat(4),
            &self.field("", 37).repeat(3),
            // Four dates that are not stated, and the version of the file structure.
            &b"0000000000000000\0".repeat(4),
            &[1],
        ];
        parts.concat()
    }

    fn sectors(self, files: &[(&str, &[u8])]) -> [Vec<u8>; TREE_SECTORS] {
        let root = self.root() as u32;
        let table =
            |sector: [u8; 4], parent: [u8; 2]| [&[1, 0][..], &sector, &parent, &[0, 0]].concat();
        let mut folder = [0, 1].map(|name| record(&[name], self.root(), SECTOR, true)).concat();
        let mut sector = FIRST_FILE;
        for (name, content) in files {
            folder.extend(record(&self.file_name(name), sector, content.len(), false));
            sector += content.len().div_ceil(SECTOR);
        }
        [table(root.to_le_bytes(), [1, 0]), table(root.to_be_bytes(), [0, 1]), folder]
    }
}

/// `files` are sorted by name, and their names differ within eight characters.
pub fn image(label: &str, files: &[(&str, &[u8])]) -> Vec<u8> {
    let trees = [Tree::Primary, Tree::Joliet];
    let sectors = FIRST_FILE + files.iter().map(|it| it.1.len().div_ceil(SECTOR)).sum::<usize>();
    let parts = (trees.into_iter().map(|tree| tree.descriptor(label, sectors)))
        .chain([b"\xffCD001\x01".to_vec()])
        .chain(trees.into_iter().flat_map(|tree| tree.sectors(files)))
        .chain(files.iter().map(|(_, content)| content.to_vec()));
    let mut image = vec![0; FIRST_DESCRIPTOR * SECTOR];
    for part in parts {
        image.extend(part);
        pad(&mut image);
    }
    image
}
