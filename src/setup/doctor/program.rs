//! Recognises one server under the different ways to start it.

use std::path::{Path, PathBuf};

/// Programs that only start the server which their first argument names, and their verbs.
const LAUNCHERS: &str = "npx npm pnpm pnpx yarn bun bunx node deno tsx uv uvx pipx poetry python \
    python3 py mcp fastmcp java dotnet go ruby php cmd sh bash zsh env";
const VERBS: &str = "run exec dlx tool /c x";
/// Launchers' options whose value is the next word.
const VALUED: &str = "--env-file --with --with-requirements --with-editable --from --spec --python -p \
    --package --index --index-url --default-index --extra-index-url --extra --group --registry \
    --require -r --import --loader --config --prefix -cp";
const FOLDER_OPTIONS: &str = "--directory --project --cwd -C";
const CONTAINER_SWITCHES: &str = "-i -t -it --rm --init --interactive --read-only --privileged";
const SCRIPTS: &str = "js mjs cjs ts py sh rb php jar dll go";

fn is_among(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// What a command line runs, however it is launched: `npx -y pkg@1 /dir` and `pkg` both run `pkg`.
/// It is started in `folder`.
pub fn program_of(words: &[String], folder: &Path) -> Option<String> {
    let (mut rest, mut project) = (words.iter(), None);
    let program = loop {
        let word = rest.next()?;
        let (option, value) = word.split_once('=').map_or((&**word, None), |(a, b)| (a, Some(b)));
        let is_assignment = value.is_some() && option == option.to_uppercase();
        match () {
            () if is_among(FOLDER_OPTIONS, option) => {
                project = Some(folder.join(value.or_else(|| rest.next().map(String::as_str))?));
            }
            () if is_among(VALUED, word) => drop(rest.next()),
            () if word == "-c" || word == "-lc" => {
                let line = shlex::split(rest.next()?)?;
                return program_of(line.rsplit(|word| word == "&&").next()?, folder);
            }
            () if word.starts_with('-') || is_assignment || is_among(VERBS, word) => {}
            () if is_among(LAUNCHERS, &file_name(word))
                || file_name(word).starts_with("python3.") => {}
            () => break word,
        }
    };
    // A script inside a package is that package.
    let package = program
        .rsplit_once("node_modules/")
        .and_then(|(_, inside)| inside.split('/').find(|part| !part.starts_with(['@', '.'])));
    let is_script =
        |name: &str| name.rsplit_once('.').is_some_and(|(_, end)| is_among(SCRIPTS, end));
    Some(match file_name(package.unwrap_or(program)) {
        name if name == "docker" || name == "podman" => image_in(words)?.to_owned(),
        name if name == "mcp-remote" => place_of(rest.find(|word| !word.starts_with('-'))?)?,
        // The name of a script, or of a project's own command, says little.
        name if is_script(&name) || name.trim_matches('.').is_empty() || project.is_some() => {
            let path: PathBuf =
                project.as_deref().unwrap_or(folder).join(program).components().collect();
            path.canonicalize().unwrap_or(path).display().to_string()
        }
        // One program may stand before many databases.
        name => {
            let address = rest.find(|word| word.contains("://")).map_or("", String::as_str);
            format!("{} {}", name.trim_start_matches("mcp-"), address.rsplit('@').next()?)
        }
    })
}

/// What tells one remote server from another. A query or a last slash does not.
pub fn place_of(url: &str) -> Option<String> {
    let url = url::Url::parse(url).ok()?;
    Some(url.origin().ascii_serialization() + url.path().trim_end_matches('/'))
}

fn file_name(word: &str) -> String {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase();
    let name = name.split(['@', '=']).next().unwrap_or_default();
    name.trim_end_matches(".exe").trim_end_matches(".cmd").to_owned()
}

/// The first word after `run` that is neither an option nor an option's value.
fn image_in(words: &[String]) -> Option<&str> {
    let takes_value = |word: &str| {
        word.starts_with('-') && !word.contains('=') && !is_among(CONTAINER_SWITCHES, word)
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
        let program = |line: &str| program_of(&shlex::split(line).unwrap(), Path::new("/w"));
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
        assert_eq!(program("sh -c 'cd /x && env A=b mcp-server-filesystem /a'"), filesystem);
        assert_eq!(program("uv run --env-file .env ./a.py"), program("python3.12 /w/a.py"));
        assert_eq!(program("uv --directory /p run a.py"), program("python /p/a.py"));
        for (one, other) in [
            ("uv run --env-file .env a.py", "uv run --env-file .env b.py"),
            ("uv run --with mcp mcp run a.py", "uv run --with mcp mcp run b.py"),
            ("npx pg postgres://db/a", "npx pg postgres://db/b"),
            ("uv --directory /a run serve", "uv --directory=/b run serve"),
        ] {
            assert_ne!(program(one), program(other), "{one}");
        }
    }
}
