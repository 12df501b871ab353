//! Writes a spec as a pipeline file, which reads back as the same spec. Each fact has a line of its
//! own, so that two of them make a useful diff.

use std::fmt::Display;

use toml::Value;
use weirlog_abi::Kind;

use super::stage::{ON_ERROR, SCOPES};
use super::topic::FSYNC_SETTING;
use super::units::{time_ms, time_text};
use crate::policy::stage_name;
use crate::{Cap, LimitsSpec, PipelineSpec, StageSpec, TopicSpec};

/// The part of a pipeline file that describes one topic.
pub fn write(topic: &TopicSpec) -> String {
    let mut file = Lines(format!("[topics.{}]\n", key(&topic.name)));
    file.set_some("partitions", topic.partitions);
    file.set_some("replication_factor", topic.replication_factor);
    file.set_some("fsync", topic.settings.get(FSYNC_SETTING).map(text));
    for (name, value) in topic.settings.iter().filter(|(name, _)| *name != FSYNC_SETTING) {
        file.set(&format!("config.{}", key(name)), setting(name, value));
    }
    file.0.extend(topic.pipeline.iter().map(|pipeline| write_stages(&topic.name, pipeline)));
    file.0
}

/// The tables of a topic's pipeline, each after an empty line.
pub fn write_stages(topic: &str, pipeline: &PipelineSpec) -> String {
    let mut file = Lines(String::new());
    file.pipeline(&format!("topics.{}", key(topic)), pipeline);
    file.0
}

struct Lines(String);

impl Lines {
    fn set(&mut self, key: &str, value: impl Display) {
        self.0 += &format!("{key} = {value}\n");
    }

    fn set_some(&mut self, key: &str, value: Option<impl Display>) {
        value.into_iter().for_each(|value| self.set(key, value));
    }

    fn pipeline(&mut self, table: &str, pipeline: &PipelineSpec) {
        for (kind, stage) in pipeline.stages() {
            self.0 += &format!("\n[{table}.{}]\n", stage_name(kind));
            let cleaner = pipeline.cleaner(kind);
            self.stage(stage, cleaner.is_none());
            match cleaner.and_then(|cleaner| cleaner.max_delete) {
                Some(share @ Cap::PerMillion(_)) => self.set("max_delete", text(share.to_string())),
                records => self.set_some("max_delete", records),
            }
            if kind == Kind::DeadLetter {
                self.set("topics", Value::from(pipeline.dead_letter_topics.clone()));
            } else if let Some(dedup) = pipeline.dedup.as_ref().filter(|_| kind == Kind::Dedup) {
                self.set("window", text(time_text(dedup.window_ms)));
                self.set_some("scope", word(SCOPES, dedup.scope));
            }
        }
        if let Some(rollback) = pipeline.rollback {
            self.0 += &format!("\n[{table}.rollback]\n");
            let percent = f64::from(rollback.faults_per_million) / 10_000.0;
            self.set("fault_rate", text(format!("{percent}%")));
            self.set("within", text(time_text(rollback.within_ms)));
            self.set("min_records", rollback.min_records);
        }
    }

    fn stage(&mut self, stage: &StageSpec, has_on_error: bool) {
        self.set("plugin", format!("{} # sha256:{}", text(&stage.plugin), stage.module));
        let config: toml::Table = serde_json::from_str(&stage.config).unwrap_or_default();
        for (name, value) in config {
            self.set(&format!("config.{}", key(&name)), value);
        }
        self.set_some("on_error", word(ON_ERROR, stage.on_error).filter(|_| has_on_error));
        let LimitsSpec { memory_bytes, fuel_per_call, fuel_per_record, fuel_per_byte } =
            stage.limits;
        self.set_some("limits.memory", memory_bytes);
        self.set_some("limits.fuel_per_call", fuel_per_call);
        self.set_some("limits.fuel_per_record", fuel_per_record);
        self.set_some("limits.fuel_per_byte", fuel_per_byte);
    }
}

fn text(text: impl AsRef<str>) -> Value {
    Value::from(text.as_ref())
}

/// JSON's escapes are TOML's too, and keep a key on one line.
pub(super) fn key(name: &str) -> String {
    let is_bare = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    match !name.is_empty() && name.chars().all(is_bare) {
        true => name.to_owned(),
        false => serde_json::Value::from(name).to_string().replace('\u{7f}', "\\u007f"),
    }
}

fn word<T: PartialEq>(words: &[(&str, T)], meaning: T) -> Option<Value> {
    words.iter().find(|(_, known)| *known == meaning).map(|(word, _)| text(word))
}

/// A setting's value, with a unit if it is a round time.
fn setting(name: &str, value: &str) -> Value {
    let Some(number) = value.parse::<i64>().ok().filter(|number| number.to_string() == value)
    else {
        return text(value);
    };
    let ms = u64::try_from(number).ok().filter(|ms| name.ends_with(".ms") && *ms > 0);
    let spelt = ms.filter(|ms| ms.is_multiple_of(1000)).map(time_text);
    spelt.filter(|spelt| time_ms(spelt).ok() == ms).map_or(Value::from(number), text)
}
