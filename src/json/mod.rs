//! JSON as a gate needs it: one strict reading, and edits that leave the rest as written.

mod object;
mod strict;

pub use object::{Object, get_in, items, remove_in, set_in, string};
pub use strict::{
    MAX_NESTING, canonical, check_text, fold_case, has_unsafe_integer, offset_of, parse,
    parse_file, read_file, read_text,
};

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    serde_json::to_string(text).expect("any text has a JSON form")
}

/// `sha256:` and the lowercase hex digest, as MACP spells every hash.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    use sha2::Digest;
    let mut digits = [0; 64];
    hex::encode_to_slice(sha2::Sha256::digest(bytes), &mut digits).expect("a digest has 32 bytes");
    ["sha256:", str::from_utf8(&digits).expect("hex is ASCII")].concat()
}
