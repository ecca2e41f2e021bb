//! Where hosts keep their files.

use std::path::{Path, PathBuf};

use crate::os::env;

const IN_PROJECT: [&str; 10] = [
    ".mcp.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".zed/settings.json",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    "opencode.json",
    "opencode.jsonc",
];

/// Those that exist: this user's, and then those from the working folder up to its repository's top.
pub fn find() -> Vec<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    let depth = here.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
    let folders = here.ancestors().take(depth + 1);
    let in_project = folders.flat_map(|folder| IN_PROJECT.map(|name| folder.join(name)));
    let mut found = std::collections::HashSet::new();
    let is_new = |path: &PathBuf| path.canonicalize().is_ok_and(|real| found.insert(real));
    of_user().into_iter().chain(in_project).filter(is_new).collect()
}

/// The project whose file this is. A file of the user's has none.
pub fn project_of(file: &Path) -> Option<PathBuf> {
    let name = IN_PROJECT.iter().map(Path::new).find(|name| file.ends_with(name))?;
    let folder = file.ancestors().nth(name.components().count())?;
    (!of_user().iter().any(|own| own == file)).then(|| folder.to_owned())
}

/// Where Claude Code keeps its permissions. They list no servers.
pub fn claude_settings(project: Option<&Path>) -> Vec<PathBuf> {
    let own = env::variable("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let project = project.map(Path::to_owned).or(std::env::current_dir().ok());
    let folders = [
        own.or(dirs::home_dir().map(|it| it.join(".claude"))),
        project.map(|it| it.join(".claude")),
    ];
    let files =
        |folder: PathBuf| ["settings.json", "settings.local.json"].map(|it| folder.join(it));
    folders.into_iter().flatten().flat_map(files).collect()
}

pub fn is_same_path(one: &Path, other: &Path) -> bool {
    one == other
        || one.canonicalize().is_ok_and(|real| other.canonicalize().is_ok_and(|it| it == real))
}

fn of_user() -> Vec<PathBuf> {
    let (Some(home), Some(config)) = (dirs::home_dir(), dirs::config_dir()) else {
        return Vec::new();
    };
    let named = |variable, default| env::variable(variable).map_or(default, PathBuf::from);
    // These two follow the Linux custom on macOS too.
    let xdg = named("XDG_CONFIG_HOME", home.join(".config"));
    vec![
        config.join("Claude/claude_desktop_config.json"),
        named("CLAUDE_CONFIG_DIR", home.clone()).join(".claude.json"),
        named("CODEX_HOME", home.join(".codex")).join("config.toml"),
        named("GEMINI_CLI_HOME", home.clone()).join(".gemini/settings.json"),
        config.join("Code/User/mcp.json"),
        config.join("Code/User/settings.json"),
        config.join("Code - Insiders/User/mcp.json"),
        home.join(".cursor/mcp.json"),
        if cfg!(windows) { &config } else { &xdg }.join("zed/settings.json"),
        xdg.join("opencode/opencode.json"),
        xdg.join("opencode/opencode.jsonc"),
    ]
}
