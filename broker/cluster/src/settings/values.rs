//! What a setting takes, and how a value is read: as leniently as Kafka reads it.

use std::collections::BTreeSet;

/// The longest value, which is also the longest string of the protocol's older versions.
pub(super) const MAX_VALUE_BYTES: usize = i16::MAX as usize;

/// A setting's type, under Kafka's names and numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is Kafka's type of that name")]
pub enum Type {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Values {
    Flag,
    /// A whole number from this one up to the most that its type holds.
    Short(i64),
    Int(i64),
    Long(i64),
    Between(i64, i64),
    /// A long in Kafka, kept here to what a timer can count.
    Span,
    /// From 1 to this, or -1.
    PositiveOrNone(i64),
    Ratio,
    /// Any number from 1 up.
    Rate,
    OneOf(&'static [&'static str]),
    AnyOf(&'static [&'static str]),
    /// `PARTITION:NODE` pairs, or `*`.
    Replicas,
}

/// The items of a list.
pub(super) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The partition and the node of an item in a list of replicas.
pub(super) fn replica(item: &str) -> Option<(i32, i32)> {
    let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with(['+', '-']));
    let (partition, node) = item.split_once(':')?;
    Some((number(partition)?, number(node)?))
}

impl Values {
    pub fn kind(self) -> Type {
        match self {
            Values::Flag => Type::Boolean,
            Values::Short(_) => Type::Short,
            Values::Int(_) | Values::Between(..) | Values::PositiveOrNone(_) => Type::Int,
            Values::Long(_) | Values::Span => Type::Long,
            Values::Ratio | Values::Rate => Type::Double,
            Values::OneOf(_) => Type::String,
            Values::AnyOf(_) | Values::Replicas => Type::List,
        }
    }

    /// The value as Kafka would write it, if it is one of these.
    pub fn read(self, text: &str) -> Option<String> {
        let text = text.trim();
        let number = |least: i64, most: i64| {
            text.parse()
                .ok()
                .filter(|number| (least..=most).contains(number))
                .map(|n: i64| n.to_string())
        };
        let list = || {
            let mut seen = BTreeSet::new();
            items(text).filter(|item| seen.insert(*item)).collect::<Vec<_>>().join(",")
        };
        match self {
            Values::Flag => {
                text.to_ascii_lowercase().parse().ok().map(|flag: bool| flag.to_string())
            }
            Values::Short(least) => number(least, i16::MAX.into()),
            Values::Int(least) => number(least, i32::MAX.into()),
            Values::Long(least) => number(least, i64::MAX),
            Values::Between(least, most) => number(least, most),
            Values::Span => number(1, i32::MAX.into()),
            Values::PositiveOrNone(most) => number(1, most).or_else(|| number(-1, -1)),
            Values::Rate => {
                let rate = text.parse::<f64>().ok().filter(|rate| (1.0..=f64::MAX).contains(rate));
                rate.map(|rate| format!("{rate:?}").replace('e', "E"))
            }
            Values::Ratio => {
                let ratio = text.parse::<f64>().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
                ratio.map(|ratio| format!("{ratio:?}"))
            }
            Values::OneOf(words) => words.contains(&text).then(|| text.to_owned()),
            Values::AnyOf(words) => {
                let is_sound =
                    text.is_empty() || text.split(',').all(|word| words.contains(&word.trim()));
                is_sound.then(list)
            }
            Values::Replicas => {
                (text == "*" || items(text).all(|item| replica(item).is_some())).then(list)
            }
        }
    }

    /// What would do, in words.
    pub fn expected(self) -> String {
        let quoted = |words: &[&str], between| {
            words.iter().map(|word| format!("{word:?}")).collect::<Vec<_>>().join(between)
        };
        let range = |least, most: i64| format!("a whole number from {least} to {most}");
        match self {
            Values::Flag => quoted(&["true", "false"], " or "),
            Values::Short(least) => range(least, i16::MAX.into()),
            Values::Int(least) => range(least, i32::MAX.into()),
            Values::Long(i64::MIN) => "a whole number".to_owned(),
            Values::Long(least) => format!("a whole number from {least} up"),
            Values::Between(least, most) => range(least, most),
            Values::Span => range(1, i32::MAX.into()),
            Values::PositiveOrNone(most) => format!("{}, or -1", range(1, most)),
            Values::Rate => "a number from 1 up".to_owned(),
            Values::Ratio => "a number from 0 to 1".to_owned(),
            Values::OneOf(words) => quoted(words, " or "),
            Values::AnyOf(words) => {
                format!("a list of {}", quoted(words, " and "))
            }
            Values::Replicas => "a list of PARTITION:NODE, or \"*\"".to_owned(),
        }
    }
}
