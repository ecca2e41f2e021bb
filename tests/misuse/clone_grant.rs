use macp_mcp::Grant;

fn misuse(grant: Grant) -> (Grant, Grant) {
    (grant.clone(), grant)
}

fn main() {}
