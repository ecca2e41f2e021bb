//! JSON as a gate needs it: one strict reading, and edits that leave the rest as written.

mod canonical;
mod cursor;
mod edit;
mod file;
mod object;
mod strict;

use sha2::{Digest, Sha256};

pub use self::canonical::{Canonical, canonical};
pub use self::cursor::{Cursor, items, string};
pub use self::edit::{remove_in, set_in};
pub use self::file::{FileError, MAX_FILE_BYTES, parse_file, read_file, read_text};
pub use self::object::{Object, get_in};
pub use self::strict::{MAX_NESTING, MAX_SAFE_INTEGER, TextFault, check_text, fold_case, parse};

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text has a JSON form")
}

/// `sha256:` and the lowercase hex digest, as MACP spells every hash.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    spell_hash(Sha256::new_with_prefix(bytes))
}

/// As [`sha256`], for text that came in parts.
pub fn spell_hash(hasher: Sha256) -> String {
    let mut digits = [0; 64];
    hex::encode_to_slice(hasher.finalize(), &mut digits).expect("a digest has 32 bytes");
    ["sha256:", str::from_utf8(&digits).expect("hex is ASCII")].concat()
}
