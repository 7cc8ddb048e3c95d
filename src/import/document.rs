//! OpenClaw's configuration as one tree: JSON5, with its `$include`s followed.

use std::{fs, path::Path};

use indexmap::IndexMap;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer};

use super::cannot_read;
use crate::types::Error;

const INCLUDE: &str = "$include";
/// How deep OpenClaw lets includes nest.
const INCLUDE_DEPTH: usize = 10;
const FILES: usize = 1000;
const FILE_BYTES: u64 = 16 << 20;
const NESTING: usize = 100;

/// A JSON5 value. It has no `Debug`, since it may be a secret.
pub(super) enum Node {
    Table(IndexMap<String, Node>),
    List(Vec<Node>),
    Text(String),
    Number(f64),
    Flag,
    Null,
}

/// Reads `file`, and the includes at the keys that are `wanted`. No other include is opened.
pub(super) fn read(file: &Path, wanted: fn(&[&str]) -> bool) -> Result<Node, Error> {
    match (Reader { wanted, files: 0 }).load(file, &[], 0)? {
        table @ Node::Table(_) => Ok(table),
        _ => Err(cannot_read(file, &"it does not hold an object, so it is not OpenClaw's")),
    }
}

struct Reader {
    wanted: fn(&[&str]) -> bool,
    files: usize,
}

impl Reader {
    fn load(&mut self, file: &Path, keys: &[&str], depth: usize) -> Result<Node, Error> {
        self.files += 1;
        if depth > INCLUDE_DEPTH || self.files > FILES {
            return Err(cannot_read(file, &"its includes go in a circle, or are too many"));
        }
        let about = file.metadata().map_err(|error| cannot_read(file, &error))?;
        if !about.is_file() || about.len() > FILE_BYTES {
            return Err(cannot_read(file, &"it is not a file of up to 16 MiB"));
        }
        let source = fs::read_to_string(file).map_err(|error| cannot_read(file, &error))?;
        let node = json5::from_str(&source)
            .map_err(|error| cannot_read(file, &format!("it is not JSON5: {error}")))?;
        self.expand(node, file, keys, depth)
    }

    /// An object's own keys override what it includes, and a later file an earlier one.
    fn expand(
        &mut self,
        node: Node,
        file: &Path,
        keys: &[&str],
        depth: usize,
    ) -> Result<Node, Error> {
        let mut table = match node {
            Node::Table(table) if (self.wanted)(keys) => table,
            other => return Ok(other),
        };
        let names = match table.shift_remove(INCLUDE) {
            Some(Node::List(names)) => names,
            name => name.into_iter().collect(),
        };
        let mut whole = Node::Table(IndexMap::new());
        for name in names {
            let Node::Text(name) = name else {
                return Err(cannot_read(file, &"`$include` must be a path or a list of paths"));
            };
            whole.merge(self.load(&file.with_file_name("").join(name), keys, depth + 1)?);
        }
        for (key, node) in table {
            let node = self.expand(node, file, &[keys, &[&key]].concat(), depth)?;
            whole.merge(Node::Table([(key, node)].into()));
        }
        Ok(whole)
    }
}

impl Node {
    fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Table(table), Self::Table(later)) => {
                for (key, node) in later {
                    table.entry(key).or_insert(Self::Null).merge(node);
                }
            }
            (node, later) => *node = later,
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Within(NESTING).deserialize(from)
    }
}

/// Reads a value of at most this many levels. The parser recurses, and has no limit of its own.
#[derive(Clone, Copy)]
struct Within(usize);

impl<'de> DeserializeSeed<'de> for Within {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Node, D::Error> {
        let levels =
            self.0.checked_sub(1).ok_or_else(|| de::Error::custom("it nests too deeply"))?;
        from.deserialize_any(Self(levels))
    }
}

macro_rules! numbers {
    ($($method:ident($kind:ty)),+) => {$(
        fn $method<E>(self, number: $kind) -> Result<Node, E> {
            Ok(Node::Number(number as f64))
        }
    )+};
}

impl<'de> de::Visitor<'de> for Within {
    type Value = Node;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a value")
    }

    numbers!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128), visit_f64(f64));

    fn visit_bool<E>(self, _: bool) -> Result<Node, E> {
        Ok(Node::Flag)
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Null)
    }

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Text(text.into()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let items = std::iter::from_fn(|| items.next_element_seed(self).transpose());
        items.collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut table = IndexMap::new();
        while let Some(key) = entries.next_key()? {
            table.insert(key, entries.next_value_seed(self)?);
        }
        Ok(Node::Table(table))
    }
}
