//! Generates the gRPC client from `proto/`, and types and constants from `contract/`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::Value;
use typify::{TypeSpace, TypeSpaceSettings};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=contract");
    println!("cargo::rerun-if-changed=proto/macp_mcp.proto");
    let out = PathBuf::from(env::var("OUT_DIR")?);

    let imports = env::var("DEP_MACP_PROTO_PROTO_DIR")?;
    let files = protox::compile(["macp_mcp.proto"], ["proto", &imports])?;
    let client = tonic_prost_build::configure().build_server(false);
    client.codec_path("crate::wire::SmallBuffers").compile_fds(files)?;

    write(&out.join("tools.rs"), &tool_types("contract/tools.json", &["Input", "Output"])?)?;
    write(&out.join("approver.rs"), &tool_types("contract/approver.json", &["Input"])?)?;
    write(&out.join("policy.rs"), &policy_types()?)?;
    write(&out.join("wire.rs"), &wire_values()?)
}

fn read(path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&fs::read_to_string(path)?)?)
}

fn write(path: &Path, code: &str) -> Result<()> {
    let code = prettyplease::unparse(&syn::parse_file(code)?);
    Ok(fs::write(path, format!("// Generated from contract/ by build.rs. Do not edit.\n\n{code}"))?)
}

fn type_space() -> TypeSpace {
    TypeSpace::new(TypeSpaceSettings::default().with_map_type("::std::collections::BTreeMap"))
}

fn tool_types(path: &str, sides: &[&str]) -> Result<String> {
    let mut space = type_space();
    for tool in read(path)?["tools"].as_array().ok_or("a contract lists its tools")? {
        for side in sides {
            let schema = tool[format!("{}Schema", side.to_lowercase())].clone();
            let name = format!("{}_{side}", tool["name"].as_str().ok_or("a tool has a name")?);
            space.add_type_with_name(&serde_json::from_value(schema)?, Some(name))?;
        }
    }
    Ok(space.to_stream().to_string())
}

fn policy_types() -> Result<String> {
    let mut space = type_space();
    for (file, name) in [("policy-v1", "PolicyV1"), ("policy-v2", "PolicyV2"), ("lock", "Lock")] {
        let schema = read(&format!("contract/gate/{file}.schema.json"))?;
        let root: schemars::schema::RootSchema = serde_json::from_value(schema)?;
        space.add_ref_types(root.definitions)?;
        space.add_type_with_name(&root.schema.into(), Some(name.to_owned()))?;
    }
    Ok(space.to_stream().to_string())
}

/// A plain value becomes a constant, and a template a function of the names in its braces.
fn wire_values() -> Result<String> {
    let mut code = String::new();
    for file in ["session", "refusals", "proof", "permit", "pins"]
        .map(|name| format!("contract/gate/{name}.json"))
    {
        for (key, value) in read(&file)?.as_object().ok_or("wire values are an object")? {
            let constant = key.to_uppercase();
            match value {
                _ if key == "contract_version" || key == "description" => {}
                Value::String(text) if text.contains('{') => {
                    let names = text.split(['{', '}']).skip(1).step_by(2);
                    let parameters: String = names.map(|name| format!("{name}: &str,")).collect();
                    write!(code, "pub fn {key}({parameters}) -> String {{ format!({text:?}) }}")?;
                }
                Value::String(text) => write!(code, "pub const {constant}: &str = {text:?};")?,
                Value::Number(number) => write!(code, "pub const {constant}: u64 = {number};")?,
                _ => {}
            }
        }
    }
    Ok(code)
}
