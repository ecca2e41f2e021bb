//! A command line that starts a gate.

/// Not `Debug`: it may hold secrets.
pub struct GateLine<'a> {
    /// Up to and with `--upstream`.
    pub own: &'a [String],
    pub upstream: &'a [String],
}

impl<'a> GateLine<'a> {
    pub fn of(words: &'a [String]) -> Option<Self> {
        let end = words.iter().position(|word| word == "--upstream").map(|at| at + 1);
        let (own, upstream) = words.split_at(end.unwrap_or(words.len()));
        let line = Self { own, upstream };
        (own.iter().skip(1).any(|word| word == "gate") && line.policy().is_some()).then_some(line)
    }

    pub fn policy(&self) -> Option<&'a str> {
        self.option("--policy")
    }

    pub fn server(&self) -> Option<&'a str> {
        self.option("--server").or(self.remote())
    }

    /// The key of its server, if its entry had a URL before `init --apply`.
    pub fn remote(&self) -> Option<&'a str> {
        self.option("--remote")
    }

    /// The key of the one server that it wraps, if it has the form that `init --apply` writes.
    pub fn wrapped(&self) -> Option<&'a str> {
        self.server().filter(|_| !self.upstream.is_empty()).or(self.remote())
    }

    pub fn has_lost_program(&self) -> bool {
        let program = std::path::Path::new(&self.own[0]);
        program.is_absolute() && !program.exists()
    }

    pub fn hold_ms(&self) -> Option<u64> {
        self.option("--hold-ms")?.parse().ok()
    }

    fn option(&self, name: &str) -> Option<&'a str> {
        self.own.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(name)? {
            "" => self.own.get(at + 1).map(String::as_str),
            rest => rest.strip_prefix('='),
        })
    }
}
