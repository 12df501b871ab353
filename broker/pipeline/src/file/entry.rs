//! One key of a TOML file and its value. An accessor that gives nothing has reported why.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use serde_json::Value;
use toml::de::DeValue;

use super::document::{Document, Problem};
use super::units::setting_value;

/// A key and its value, with their place in the file.
#[derive(Clone)]
pub struct Entry<'a> {
    document: &'a Document<'a>,
    key: String,
    name: &'a str,
    at: usize,
    value: &'a DeValue<'a>,
}

/// The name among `known` that `name` is most likely a slip for.
pub fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let typed: String = name.chars().take(100).flat_map(char::to_lowercase).collect();
    let distance = |candidate: &str| {
        let edits = strsim::damerau_levenshtein(&typed, candidate);
        let abbreviated = typed.len().min(candidate.len()) >= 4
            && (candidate.starts_with(&typed) || typed.starts_with(candidate));
        (abbreviated || edits * 5 <= typed.len().max(candidate.len()) * 2).then_some(edits)
    };
    let near = known.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    near.min().map(|(_, candidate)| candidate)
}

/// Suggests the nearest valid name, or lists them all if none is near.
pub(super) fn advice(name: &str, known: &[&str]) -> String {
    match nearest(name, known.iter().copied()) {
        Some(nearest) => format!("did you mean {nearest:?}?"),
        None => {
            let known: Vec<_> = known.iter().map(|name| format!("{name:?}")).collect();
            format!("expected {}", known.join(" or "))
        }
    }
}

impl<'a> Entry<'a> {
    pub(super) fn root(document: &'a Document<'a>, value: &'a DeValue<'a>) -> Entry<'a> {
        Entry { document, key: String::new(), name: "", at: 0, value }
    }

    /// Reports a problem with this entry.
    pub fn refuse(&self, message: impl Display) {
        self.document.report(self.problem(message.to_string()));
    }

    /// Passes on a success, and reports a failure as a problem with this entry.
    pub fn check<T>(&self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|message| self.refuse(message)).ok()
    }

    /// The entry of this table that has that name.
    pub fn get(&self, name: &str) -> Option<Entry<'a>> {
        self.children().into_iter().find(|entry| entry.name == name)
    }

    /// Requires a table that has no key but these.
    pub fn allow(&self, known: &[&str]) {
        self.table().iter().filter(|entry| !known.contains(&entry.name)).for_each(|entry| {
            entry.refuse_as_unknown(known);
        });
    }

    /// Requires a string.
    pub fn text(&self) -> Option<&'a str> {
        self.expect(self.value.as_str(), "a string in quotes")
    }

    /// Requires a string, or a list of them.
    pub fn texts(&self) -> Vec<String> {
        let items = self.value.is_array().then(|| self.items()).flatten();
        let texts =
            items.map_or_else(|| vec![self.text()], |all| all.iter().map(Entry::text).collect());
        texts.into_iter().flatten().map(str::to_owned).collect()
    }

    /// Requires true or false.
    pub fn flag(&self) -> Option<bool> {
        self.expect(self.value.as_bool(), "true or false")
    }

    /// Requires a whole number within `range`.
    pub fn integer<T: TryFrom<i64> + PartialOrd + Display>(
        &self,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        let digits = self.expect(self.value.as_integer(), "a whole number")?;
        let number = i64::from_str_radix(digits.as_str(), digits.radix()).ok();
        let number = number.and_then(|n| T::try_from(n).ok()).filter(|n| range.contains(n));
        self.check(number.ok_or_else(|| {
            format!("{digits} is out of range: it takes {} to {}", range.start(), range.end())
        }))
    }

    /// Requires a table of settings that `check` accepts, and converts their units. A name means the
    /// same with and without quotes around its dots.
    pub fn settings(
        &self,
        check: &dyn Fn(&str, &str) -> Result<(), String>,
    ) -> BTreeMap<String, String> {
        let mut settings = BTreeMap::new();
        let mut pending: Vec<_> =
            self.table().into_iter().map(|e| (e.name.to_owned(), e)).collect();
        while let Some((name, entry)) = pending.pop() {
            if entry.is_table() {
                let inner = entry.children().into_iter();
                pending.extend(inner.map(|inner| (format!("{name}.{}", inner.name), inner)));
            } else if let Some(text) = entry.scalar()
                && let Some(value) = entry.check(setting_value(&name, &text))
                && entry.check(check(&name, &value)).is_some()
                && settings.insert(name.clone(), value).is_some()
            {
                entry.refuse(format!("{name:?} is set twice; remove one"));
            }
        }
        settings
    }

    /// Its key in its table.
    pub fn name(&self) -> &'a str {
        self.name
    }

    pub(super) fn is_table(&self) -> bool {
        self.value.is_table()
    }

    pub(super) fn problem(&self, message: String) -> Problem {
        self.document.problem(self.at, &self.key, message)
    }

    pub(super) fn refuse_as_unknown(&self, known: &[&str]) {
        let what = if self.is_table() { "table" } else { "key" };
        self.refuse(format!("unknown {what}; {}", advice(self.name, known)));
    }

    /// Requires a table, and gives its entries in the file's order.
    pub fn table(&self) -> Vec<Entry<'a>> {
        self.expect(self.value.as_table(), "a table");
        self.children()
    }

    /// The entries in the file's order, of which there are none unless this is a table.
    pub(super) fn children(&self) -> Vec<Entry<'a>> {
        let child = |name: &'a str, at, value| {
            let part = super::write::key(name);
            let key = if self.key.is_empty() { part } else { format!("{}.{part}", self.key) };
            Entry { document: self.document, key, name, at, value }
        };
        let mut children: Vec<_> = (self.value.as_table().into_iter().flatten())
            .map(|(name, value)| child(name.get_ref(), name.span().start, value.get_ref()))
            .collect();
        children.sort_by_key(|entry| entry.at);
        children
    }

    /// Requires an array.
    pub(super) fn items(&self) -> Option<Vec<Entry<'a>>> {
        let items = self.expect(self.value.as_array(), "an array, in square brackets")?.iter();
        let entries = items.map(|item| Entry {
            at: item.span().start,
            value: item.get_ref(),
            ..self.clone()
        });
        Some(entries.collect())
    }

    /// Requires one of some words, and gives what it stands for.
    pub(super) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        let chosen = choices.iter().find(|(word, _)| *word == text).map(|(_, meaning)| *meaning);
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        self.check(chosen.ok_or_else(|| format!("it cannot be {text:?}; {}", advice(text, &words))))
    }

    /// Requires a string, a number or a boolean, and gives it as text.
    pub(super) fn scalar(&self) -> Option<String> {
        match self.value {
            DeValue::Integer(_) => self.integer(i64::MIN..=i64::MAX).map(|n| n.to_string()),
            DeValue::Float(digits) => Some(digits.as_str().to_owned()),
            DeValue::Boolean(flag) => Some(flag.to_string()),
            other => self.expect(other.as_str(), "a string or a number").map(str::to_owned),
        }
    }

    /// The value as JSON. A date or time becomes a string.
    pub(super) fn json(&self) -> Option<Value> {
        match self.value {
            DeValue::String(text) => Some(text.as_ref().into()),
            DeValue::Integer(_) => self.integer(i64::MIN..=i64::MAX).map(Value::from),
            DeValue::Float(digits) => {
                let number = digits.as_str().parse().ok().and_then(serde_json::Number::from_f64);
                self.check(number.ok_or("JSON has no such number")).map(Value::Number)
            }
            DeValue::Boolean(flag) => Some((*flag).into()),
            DeValue::Datetime(time) => Some(time.to_string().into()),
            DeValue::Array(_) => self.items()?.iter().map(Entry::json).collect(),
            DeValue::Table(_) => {
                self.children().iter().map(|entry| Some((entry.name, entry.json()?))).collect()
            }
        }
    }

    fn expect<T>(&self, value: Option<T>, wanted: &str) -> Option<T> {
        let found = self.value.type_str();
        let article = if found.starts_with(['a', 'i']) { "an" } else { "a" };
        self.check(value.ok_or_else(|| format!("expected {wanted}, but found {article} {found}")))
    }
}
