use macp_mcp::{Grant, UpstreamWriter};

fn misuse(upstream: &mut UpstreamWriter, grant: Grant) {
    upstream.forward(grant, "{}");
}

fn main() {}
