//! Lines of very many small values, wherever the gate has a reason to look inside.

use serde_json::json;

use super::{BIN, Host, World, policy_v2};

pub struct Shape {
    pub name: &'static str,
    /// The line, with `@` where the values go.
    line: &'static str,
    /// `#` in it stands for a number that no other has.
    value: &'static str,
    from: From,
    /// In what the client gets.
    expect: &'static str,
}

enum From {
    Client,
    /// Unasked, before its reply to a call.
    Server,
    /// The line is its result for this method.
    Answer(&'static str),
    /// The same, from a server with a prefix.
    Merged(&'static str),
}

const fn shape(
    name: &'static str,
    from: From,
    line: &'static str,
    value: &'static str,
    expect: &'static str,
) -> Shape {
    Shape { name, line, value, from, expect }
}

macro_rules! call {
    ($params:literal) => {
        concat!(r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"#, $params, "}}")
    };
}

const RAN: &str = r#""ran":true"#;

#[rustfmt::skip]
pub const SHAPES: [Shape; 21] = [
    shape("small objects", From::Client, call!(r#""name":"t","arguments":{"z":0,"rows":[@]}"#), r#"{"b":1,"a":2}"#, RAN),
    shape("numbers that grow", From::Client, call!(r#""name":"t","arguments":{"rows":[@]}"#), "1e15", RAN),
    shape("argument keys", From::Client, call!(r#""name":"t","arguments":{@}"#), r##""#":0"##, RAN),
    shape("objects under a condition", From::Client, call!(r#""name":"if","arguments":{"rows":[@]}"#), r#"{"a":1}"#, RAN),
    shape("keys under a condition", From::Client, call!(r#""name":"if","arguments":{"rows":{@}}"#), r##""K#":0"##, RAN),
        shape("numbers in a loop", From::Client, call!(r#""name":"loop","arguments":{"rows":[@]}"#), "0", "steps"),
    shape("words to be masked", From::Client, call!(r#""name":"t","arguments":{"rows":[@]}"#), r#""pin=1""#, RAN),
    shape("a call that is held", From::Client, call!(r#""name":"held","arguments":{"rows":[@]}"#), r#"{"a":1}"#, "isError"),
    shape("keys of params", From::Client, call!(r#""name":"t",@"#), r##""#":0"##, RAN),
    shape("keys of _meta", From::Client, call!(r#""name":"t","_meta":{@}"#), r#""":0"#, RAN),
    shape("a progress token", From::Client, call!(r#""name":"t","_meta":{"progressToken":[@]}"#), r#"{"a":1}"#, RAN),
    shape("a denied name", From::Client, call!(r#""name":"no @""#), "x", "POLICY_DENIED"),
    shape("a batch of numbers", From::Server, "[@]", "0", RAN),
    shape("a batch of replies", From::Server, "[@]", r#"{"jsonrpc":"2.0","id":0,"result":0}"#, RAN),
    shape("a server's id", From::Server, r#"{"jsonrpc":"2.0","id":[@],"result":{}}"#, r#"{"a":1}"#, RAN),
    shape("keys of a result", From::Answer("tools/call"), r#"{"_meta":{"io.multiagentcoordinationprotocol/commitment":0},@}"#, r#""":0"#, r#""_meta":{}"#),
    shape("keys of a handshake", From::Answer("initialize"), "{@}", r#""":0"#, "A MACP gate"),
    shape("a page of numbers", From::Answer("tools/list"), r#"{"tools":[{"name":"t"},@]}"#, "0", r#"[{"name":"t"}]"#),
    shape("merged tools", From::Merged("tools/list"), r#"{"tools":[@]}"#, r##"{"name":"t#"}"##, r#"{"name":"p_t0"}"#),
    shape("merged resources", From::Merged("resources/list"), r#"{"resources":[@]}"#, r##"{"uri":"#"}"##, r#"{"uri":"0"}"#),
    shape("a merged handshake", From::Merged("initialize"), r#"{"capabilities":{"x":[@]}}"#, r#"{"a":1}"#, "commas and brackets"),
];

/// The server copies the id, and then a file.
const SERVER: &str = r#"id=$(head -n 1 | cut -c 1-200 | grep -o '"id":[^,}]*' | head -n 1)
cat before; printf '{"jsonrpc":"2.0",%s,"result":' "$id"; cat result; echo '}'; cat >/dev/null"#;
/// For the threads' stacks, which a cap counts though they are barely touched.
const STACKS_BYTES: usize = 128 << 20;

impl Shape {
    fn text(&self, bytes: usize) -> String {
        let mut values = String::new();
        for number in 0.. {
            values += &self.value.replace('#', &format!("{number:x}"));
            if values.len() + self.line.len() + 100 > bytes {
                break;
            }
            values.push(',');
        }
        self.line.replace('@', &values)
    }

    /// By how many times the line's size the gate's peak memory grows, with its audit log on.
    /// It may allocate `cap` times that size, whether or not it touches it.
    pub fn cost(&self, bytes: usize, cap: usize) -> f64 {
        let (mut world, text) = (World::new(), self.text(bytes));
        world.connect(super::closed_port());
        let mut policy = policy_v2(json!([
            {"tool": "t*", "effect": "allow"},
            {"tool": "if", "when": "!has(args.force) && size(args.rows) > 0", "effect": "allow"},
            {"tool": "loop", "when": "args.rows.all(n, n == 0)", "effect": "allow"},
            {"tool": "held", "effect": "approve", "participants": ["alice"], "ttl_ms": 1},
        ]));
        let ask = |method| {
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": {"name": "t"}})
                .to_string()
        };
        let ran = format!("{{{RAN}}}");
        let (request, before, result) = match self.from {
            From::Client => (text, String::new(), ran),
            From::Server => (ask("tools/call"), text + "\n", ran),
            From::Answer(method) | From::Merged(method) => (ask(method), String::new(), text),
        };
        let prefix = if let From::Merged(_) = self.from { "p_" } else { "" };
        policy["servers"]["notes"]["prefix"] = prefix.into();
        world.write("before", before);
        world.write("result", result);
        world.write("gate.json", policy.to_string());
        let kib = (STACKS_BYTES + cap * bytes) >> 10;
        let capped =
            format!(r#"ulimit -d {kib}; exec "$0" gate --policy gate.json --upstream sh -c "$1""#);
        let mut gate = Host::start(&mut world.program("sh", &["-c", &capped, BIN, SERVER]));
        // What the first call of each kind pages in is no part of the line's cost.
        for tool in ["if", "held", "denied"] {
            gate.call(&format!("{prefix}{tool}"), json!({"force": "é", "Force": tool == "if"}));
        }
        let idle = peak_bytes(gate.pid());
        gate.send(request);
        let reply = gate.next_line();
        assert!(reply.contains(self.expect), "{}: {reply:.300}", self.name);
        (peak_bytes(gate.pid()) - idle) / bytes as f64
    }
}

fn peak_bytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
    kib.parse::<f64>().unwrap() * 1024.0
}
