//! Recognises one server under the different ways to start it.

/// Programs that only start the server which their first argument names.
const LAUNCHERS: [&str; 18] = [
    "npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx", "node", "deno", "uv", "uvx", "pipx",
    "python", "python3", "cmd", "sh", "bash", "env",
];
const LAUNCHER_VERBS: [&str; 6] = ["run", "exec", "dlx", "tool", "/c", "x"];

const CONTAINER_SWITCHES: [&str; 8] =
    ["-i", "-t", "-it", "--rm", "--init", "--interactive", "--read-only", "--privileged"];

/// What a command line runs, however it is launched: `npx -y pkg@1 /dir` and `pkg` both run `pkg`.
pub fn program_of(words: &[String]) -> Option<String> {
    let file_name = |word: &str| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
        let name = name.split(['@', '=']).next().unwrap_or_default();
        name.trim_end_matches(".exe").trim_end_matches(".cmd").to_owned()
    };
    let is_launcher = |word: &String| {
        LAUNCHERS.contains(&file_name(word).as_str()) || LAUNCHER_VERBS.contains(&word.as_str())
    };
    let mut rest = words.iter().filter(|word| !word.starts_with('-') && !is_launcher(word));
    let program = rest.next()?;
    // A script inside a package is that package.
    let package = program
        .rsplit_once("node_modules/")
        .and_then(|(_, inside)| inside.split('/').find(|part| !part.starts_with(['@', '.'])));
    Some(match file_name(package.unwrap_or(program)) {
        name if name == "docker" || name == "podman" => image_in(words)?.to_owned(),
        name if name == "mcp-remote" => rest.next()?.clone(),
        // A script's own name says little.
        name if name.contains('.') || name.is_empty() => program.clone(),
        name => name.trim_start_matches("mcp-").to_owned(),
    })
}

/// The first word after `run` that is neither an option nor an option's value.
fn image_in(words: &[String]) -> Option<&str> {
    let takes_value = |word: &str| {
        word.starts_with('-') && !word.contains('=') && !CONTAINER_SWITCHES.contains(&word)
    };
    let pairs = words.windows(2).skip_while(|pair| pair[0] != "run");
    pairs
        .into_iter()
        .find(|pair| !pair[1].starts_with('-') && !takes_value(&pair[0]))
        .and_then(|pair| pair[1].split(':').next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_server_is_known_under_each_way_to_start_it() {
        let program =
            |line: &str| program_of(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
        let filesystem = program("npx -y @modelcontextprotocol/server-filesystem /a");
        assert_eq!(
            program("cmd /c npx.cmd @modelcontextprotocol/server-filesystem@latest /b"),
            filesystem
        );
        assert_eq!(program("/usr/bin/mcp-server-filesystem /c"), filesystem);
        assert_ne!(program("npx -y @modelcontextprotocol/server-memory"), filesystem);
        assert_eq!(
            program("node /n/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"),
            filesystem
        );
        assert_eq!(
            program("docker run -i --rm -v /a:/b mcp/files:2 /b /c"),
            program("docker run mcp/files /b")
        );
        assert_ne!(program("npx mcp-remote https://a"), program("npx mcp-remote https://b"));
        assert_ne!(program("node /a/index.js"), program("node /b/index.js"));
    }
}
