//! Guessing what is a secret, from names and well-known shapes.

const WORDS: [&str; 15] = [
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "privatekey",
    "signingkey",
    "sshkey",
    "authorization",
    "credential",
    "cookie",
    "bearer",
    "connectionstring",
];
const WHOLE_NAMES: [&str; 7] = ["auth", "pwd", "pass", "jwt", "pat", "pin", "dsn"];
pub(super) const PREFIXES: [&str; 10] =
    ["sk-", "sk_", "rk_", "ghp_", "gho_", "github_pat_", "glpat-", "xox", "AKIA", "eyJ"];
/// Letters and digits in a row, as in a key that stands in a URL's path.
const RANDOM_LENGTH: usize = 24;

fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Whether a value under this name is likely to be a secret.
pub fn is_secret_name(name: &str) -> bool {
    let letters = letters(name);
    WORDS.iter().any(|word| letters.contains(word)) || WHOLE_NAMES.contains(&letters.as_str())
}

/// Whether `text` is a URL with a password.
pub fn has_login(text: &str) -> bool {
    let authority = text.split_once("://").and_then(|(_, rest)| rest.split(['/', ' ']).next());
    authority
        .and_then(|authority| authority.rsplit_once('@'))
        .is_some_and(|(login, _)| login.contains(':'))
}

/// Whether a piece of a command line may hold a secret. It errs towards yes.
pub fn has_secret(text: &str) -> bool {
    let mut pieces = text
        .split(|c: char| c.is_whitespace() || "=:,&?;\"'{}".contains(c))
        .filter(|piece| !piece.is_empty())
        .peekable();
    let is_random =
        |run: &str| run.len() >= RANDOM_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    while let Some(piece) = pieces.next() {
        let names_secret =
            !piece.contains('/') && (is_secret_name(piece) || letters(piece).ends_with("key"));
        if (names_secret && pieces.peek().is_some())
            || PREFIXES.iter().any(|prefix| piece.starts_with(prefix))
        {
            return true;
        }
    }
    has_login(text)
        || (text.contains("://") && text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random))
}

/// Letters and digits in a row, as in a key that is given with no flag before it.
const BARE_KEY_LENGTH: usize = 16;

pub fn is_bare_key(word: &str) -> bool {
    let is_random =
        |run: &str| run.len() >= BARE_KEY_LENGTH && run.contains(|c: char| c.is_ascii_digit());
    !word.contains(['/', '\\'])
        && (word.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
            || uuid::Uuid::try_parse(word).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_however_a_command_line_carries_them() {
        for secret in [
            "--stripe-key=x",
            "OPENAI_KEY=x",
            "--pat x",
            "host=db password=x",
            "srv --token x",
            "eyJhbGci",
            r#"{"db":{"password":"x"}}"#,
            "postgres://me:x@db",
            "https://h/hook/0123456789abcdef01234567",
        ] {
            assert!(has_secret(secret), "{secret}");
        }
        for plain in
            ["-y", "@x/secrets-server", "/srv/tokens", "--root=/srv", "https://h/mcp", "--token"]
        {
            assert!(!has_secret(plain), "{plain}");
        }
    }
}
