//! Edits that leave every other value as it was written.

use super::object::Object;
use super::quote;

/// `text` with `value` at `path`, in place of every member of that name. Whatever lies on the way
/// and is not an object becomes one.
pub fn set_in(text: &str, path: &[&str], value: &str) -> String {
    let keys: usize = path.iter().map(|key| key.len() + r#","":{}"#.len()).sum();
    let mut edited = String::with_capacity(text.len() + keys + value.len());
    write_with(&mut edited, text, path, value);
    edited
}

fn write_with(out: &mut String, text: &str, path: &[&str], value: &str) {
    let Some((name, rest)) = path.split_first() else { return out.push_str(value) };
    let object = Object::parse(text).unwrap_or_default();
    let mut replaced = Some(object.get(name).unwrap_or("{}"));
    let mut replace_once = |out: &mut String| {
        if let Some(inner) = replaced.take() {
            write_key(out, &quote(name));
            write_with(out, inner, rest, value);
        }
    };
    out.push('{');
    for (key, kept) in object.members() {
        match key.is(name) {
            true => replace_once(out),
            false => write_key(out, key.0).push_str(kept),
        }
    }
    replace_once(out);
    out.push('}');
}

/// `text` without the value at `path`, under every duplicate of each key. `None` if it has none.
pub fn remove_in(text: &str, path: &[&str]) -> Option<String> {
    let (name, rest) = path.split_first()?;
    let object = Object::parse(text).ok().filter(|object| object.get(name).is_some())?;
    let (mut edited, mut is_changed) = (String::with_capacity(text.len() + 1), rest.is_empty());
    edited.push('{');
    for (key, value) in object.members().filter(|(key, _)| !(rest.is_empty() && key.is(name))) {
        let inner = key.is(name).then(|| remove_in(value, rest)).flatten();
        is_changed |= inner.is_some();
        write_key(&mut edited, key.0).push_str(inner.as_deref().unwrap_or(value));
    }
    is_changed.then(|| edited + "}")
}

fn write_key<'a>(out: &'a mut String, key: &str) -> &'a mut String {
    let comma = if out.ends_with('{') { "" } else { "," };
    out.extend([comma, key, ":"]);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_values_as_written() {
        let text = r#"{"n":1.10,"r":{"big":9223372036854775807,"\ud800":0}}"#;
        assert_eq!(
            set_in(text, &["r", "_meta", "k"], "true"),
            r#"{"n":1.10,"r":{"big":9223372036854775807,"\ud800":0,"_meta":{"k":true}}}"#
        );
    }

    #[test]
    fn removal_reaches_duplicate_and_escaped_keys() {
        let text = r#"{"m":{"k":1,"\u006b":2,"z":3},"m":{"k":4}}"#;
        assert_eq!(remove_in(text, &["m", "k"]).unwrap(), r#"{"m":{"z":3},"m":{}}"#);
        assert_eq!(remove_in(text, &["m", "absent"]), None);
    }
}
