//! Reads a plugin's config. A key that the plugin's type lacks is refused, never ignored.

use std::fmt;

use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};
use serde_json::{Map, Value};

/// Why a config was refused. It names the key at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConfigError(String);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ConfigError {}

impl de::Error for ConfigError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn missing_field(key: &'static str) -> Self {
        Self(format!("missing config key `{key}`"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        let nearest = known
            .iter()
            .map(|candidate| (strsim::osa_distance(key, candidate), candidate))
            .min()
            .filter(|(distance, candidate)| distance * 2 <= key.len().max(candidate.len()));
        let advice = match nearest {
            Some((_, candidate)) => format!("did you mean `{candidate}`?"),
            None if known.is_empty() => "this plugin takes no config".to_owned(),
            None => format!("the keys are `{}`", known.join("`, `")),
        };
        Self(format!("unknown config key `{key}`; {advice}"))
    }
}

/// Makes a plugin from its config in JSON, exactly as the broker does.
pub fn configure<P: DeserializeOwned>(json: &str) -> Result<P, ConfigError> {
    let table = serde_json::from_str(json)
        .map_err(|error| ConfigError(format!("the config is not a table: {error}")))?;
    P::deserialize(Table(table))
}

struct Table(Map<String, Value>);

impl Table {
    fn refuse_other_keys(&self, known: &'static [&'static str]) -> Result<(), ConfigError> {
        match self.0.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(de::Error::unknown_field(key, known)),
            None => Ok(()),
        }
    }
}

impl<'de> de::Deserializer<'de> for Table {
    type Error = ConfigError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        visitor.visit_map(Entries { rest: self.0.into_iter(), current: Default::default() })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        self.refuse_other_keys(keys)?;
        self.deserialize_any(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ConfigError> {
        self.refuse_other_keys(&[])?;
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ConfigError> {
        self.deserialize_unit(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        option seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// Remembers the key being read, to name it when its value is wrong.
struct Entries {
    rest: serde_json::map::IntoIter,
    current: (String, Value),
}

impl<'de> de::MapAccess<'de> for Entries {
    type Error = ConfigError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ConfigError> {
        let Some(entry) = self.rest.next() else { return Ok(None) };
        self.current = entry;
        seed.deserialize(self.current.0.as_str().into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, ConfigError> {
        let (key, value) = std::mem::take(&mut self.current);
        seed.deserialize(value).map_err(|error| ConfigError(format!("config key `{key}`: {error}")))
    }
}
