//! One HTTP/1.1 connection. The load shares its cores with what it measures, so like any load
//! generator this does no more than its servers need: no pool, no redirects, no chunked bodies.

use std::{io::Write, net::SocketAddr};

use serde::{Deserialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{load, measure::Result, site::TOKEN};

pub struct Connection {
    stream: BufReader<TcpStream>,
    common_headers: String,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        Self::open_as(address, TOKEN).await
    }

    pub async fn open_as(address: SocketAddr, token: &str) -> Result<Self> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let common_headers = format!(
            "host: {address}\r\nauthorization: Bearer {token}\r\ncontent-type: application/json\r\n"
        );
        Ok(Self { stream: BufReader::new(stream), common_headers })
    }

    /// Sends a request such as `GET /healthz`, and returns the body of a successful answer.
    pub async fn request(&mut self, line: &str, body: &str) -> Result<String> {
        self.request_with(line, "", body).await
    }

    pub async fn json<T: DeserializeOwned>(&mut self, line: &str, body: &str) -> Result<T> {
        Ok(serde_json::from_str(&self.request(line, body).await?)?)
    }

    /// Each of `headers` ends with a line break.
    pub async fn request_with(&mut self, line: &str, headers: &str, body: &str) -> Result<String> {
        let (common, length) = (&self.common_headers, body.len());
        let mut request = Vec::with_capacity(512 + length);
        write!(request, "{line} HTTP/1.1\r\n{common}{headers}")?;
        write!(request, "content-length: {length}\r\n\r\n{body}")?;
        self.stream.write_all(&request).await?;

        let mut head = String::with_capacity(512);
        while !head.ends_with("\r\n\r\n") {
            if self.stream.read_line(&mut head).await? == 0 {
                return Err(format!("{line}: the connection was closed").into());
            }
        }
        head.make_ascii_lowercase();
        let length = match head.lines().find_map(|line| line.strip_prefix("content-length: ")) {
            Some(length) => length.parse()?,
            None if head.starts_with("http/1.1 204") => 0,
            None => return Err(format!("{line}: no length in {head}").into()),
        };
        let mut answer = vec![0; length];
        self.stream.read_exact(&mut answer).await?;
        match String::from_utf8(answer)? {
            answer if head.starts_with("http/1.1 2") => Ok(answer),
            answer => Err(format!("{line}: {head}{answer}").into()),
        }
    }

    /// Takes one turn under a random id of its own, and checks the answer.
    pub async fn ask(&mut self, line: &str, turn: u64) -> Result {
        let id = uuid::Uuid::new_v4();
        // Restate takes the id from the header, and the others from the body.
        let header = format!("idempotency-key: {id}\r\n");
        let body = format!(r#"{{"id":"{id}","text":"{}"}}"#, load::prompt(turn));
        let answer = self.request_with(line, &header, &body).await?;
        serde_json::from_str::<Outcome>(&answer)?.check(turn)
    }
}

/// As much of an input's status as says whether it was answered.
#[derive(Deserialize)]
pub struct Outcome {
    reply: Option<Reply>,
}

#[derive(Deserialize)]
struct Reply {
    text: String,
}

impl Outcome {
    pub fn check(&self, turn: u64) -> Result {
        load::check(turn, self.reply.as_ref().map(|reply| &*reply.text))
    }
}
