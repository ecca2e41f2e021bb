use macp_mcp::{Cleared, Grant};

fn misuse(grant: Grant) -> Cleared {
    Cleared(grant)
}

fn main() {}
