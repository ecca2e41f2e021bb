//! One line of JSON at a time, between this user's processes.

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

pub async fn send(
    stream: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
) -> io::Result<()> {
    stream.write_all(format!("{}\n", serde_json::to_string(message)?).as_bytes()).await
}

pub async fn receive<T: DeserializeOwned>(
    stream: impl AsyncRead + Unpin,
    max_bytes: u64,
) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(max_bytes)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}
