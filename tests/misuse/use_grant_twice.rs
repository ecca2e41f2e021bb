use macp_mcp::{Cleared, UpstreamWriter};

fn misuse(upstream: &mut UpstreamWriter, grant: Cleared) {
    upstream.forward(grant, "{}");
    upstream.forward(grant, "{}");
}

fn main() {}
