use macp_mcp::{Call, UpstreamWriter};

fn misuse(upstream: &mut UpstreamWriter, call: Call) {
    upstream.forward(call, "{}");
}

fn main() {}
