//! The first screen of help, and the man pages.

use std::io;
use std::path::Path;

use clap::Command;
use clap_mangen::Man;

pub const ENVIRONMENT: &str = "\
Environment:
  MACP_AGENT_ID        Who this process is [default: mcp-agent]
  MACP_RUNTIME_TARGET  A runtime's HOST:PORT, reached over TLS
  MACP_AUTH_TOKEN      The bearer token for that runtime
  MACP_TLS_CA_FILE     A PEM bundle to trust in place of the system's roots
  MACP_ALLOW_INSECURE  1 reaches the runtime without TLS
  MACP_DEFAULT_TTL_MS  The TTL of start_session [default: 300000]
  MACP_MCP_HOME        The state folder

With none of the target, the token, the CA file and MACP_ALLOW_INSECURE set, an embedded runtime is started when it is needed.";

/// Each group, and the command with which it begins.
const GROUPS: [(&str, &str); 6] = [
    ("Set up", "demo"),
    ("Decide", "inbox"),
    ("Policy", "doctor"),
    ("Proof", "audit"),
    ("Team", "serve"),
    ("Other", "conformance"),
];

/// Clap cannot group commands, and would take two screens.
pub fn on_one_screen(program: Command) -> Command {
    let mut screen = "\
Makes dangerous MCP tool calls wait for named approvers, and leaves proof.
Usage: macp-mcp [COMMAND]   With none, it serves the eight MACP tools on stdio.

"
    .to_owned();
    for command in program.get_subcommands().filter(|it| !it.is_hide_set()) {
        let (name, about) = (command.get_name(), command.get_about().unwrap_or_default());
        let group = GROUPS.iter().find(|(_, first)| *first == name).map_or("", |(group, _)| group);
        screen += &format!("{group:8}{name:13}{about}\n");
    }
    screen += "\nEach takes --help and --version. `gate --help` lists the MACP_* variables.\n";
    program.override_help(screen)
}

pub fn write_man_pages(program: Command, folder: &Path) -> io::Result<()> {
    fn write(command: &Command, folder: &Path) -> io::Result<()> {
        let page =
            Man::new(command.clone()).source(concat!("macp-mcp ", env!("CARGO_PKG_VERSION")));
        // An empty date would be left out, and the footer would move into its place.
        page.date(" ").manual("macp-mcp manual").generate_to(folder)?;
        let mut shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        shown.try_for_each(|it| write(it, folder))
    }
    let mut program = program.disable_help_subcommand(true).after_help(ENVIRONMENT);
    program.build();
    std::fs::create_dir_all(folder)?;
    write(&program, folder)
}
