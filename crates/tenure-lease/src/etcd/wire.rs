//! The answers of etcd's JSON gateway. It leaves out what is empty, zero or false, writes bytes in
//! base64, and writes 64-bit numbers as strings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer};

pub fn base64(text: impl AsRef<[u8]>) -> String {
    STANDARD.encode(text)
}

fn bytes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(from)?).map_err(serde::de::Error::custom)
}

fn text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    Ok(String::from_utf8_lossy(&bytes(from)?).into_owned())
}

#[derive(Deserialize)]
pub struct KeyValue {
    #[serde(deserialize_with = "bytes")]
    pub key: Vec<u8>,
    #[serde(default, deserialize_with = "text")]
    pub value: String,
    pub mod_revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub revision: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Range {
    pub header: Header,
    pub kvs: Vec<KeyValue>,
    /// The request's limit left keys out.
    pub more: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Alarms {
    pub alarms: Vec<Alarm>,
}

/// Each member raises its own.
#[derive(Deserialize)]
pub struct Alarm {
    pub alarm: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Txn {
    pub header: Header,
    pub succeeded: bool,
    pub responses: Vec<Response>,
}

#[derive(Deserialize)]
pub struct Response {
    pub response_range: Option<Range>,
    pub response_txn: Option<Txn>,
}
