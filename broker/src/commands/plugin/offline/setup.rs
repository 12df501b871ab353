//! Finds a module's config and limits, where a broker would get them from a pipeline.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::Context;
use bytes::Bytes;
use weirlog_abi::Kind;
use weirlog_pipeline::file::PipelineFile;
use weirlog_pipeline::{Listener, StageSpec, TopicSpec};
use weirlog_runtime::{Limits, LoadError, Log, Plugin, Runtime};
use weirlog_server::admin;

use super::Args;
use crate::commands::plugin::read_module;
use crate::exit::usage;
use crate::pipeline_file::PIPELINE_FILE;
use crate::terminal::{note, progress};
use crate::{pipeline_file, policies};

const DEFAULT_PARTITIONS: u32 = 12;

/// A compiled module, and the stage that it is run as.
pub struct Setup {
    runtime: Runtime,
    name: String,
    config: String,
    pub module: Bytes,
    pub compile_time: Duration,
    pub kind: Kind,
    pub limits: Limits,
    pub partitions: u32,
    pub dead_letter_topics: Vec<String>,
}

/// A runtime that keeps what it compiles in the user's cache, if there is one.
pub fn caching_runtime() -> anyhow::Result<Runtime> {
    let home = || Some(env::home_dir()?.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let dir = cache.or_else(home).map(|cache| cache.join("weirlog/compiled"));
    Ok(Runtime::new(dir.as_deref()).or_else(|_| Runtime::new(None))?)
}

impl Setup {
    pub fn new(args: &Args, runtime: Runtime) -> anyhow::Result<Setup> {
        let (name, module) = (&args.module, read_module(&args.module)?);
        let (compiling, started) = (progress("Compiling", "", None), Instant::now());
        compiling.enable_steady_tick(Duration::from_secs(1));
        let kind = runtime.inspect(&module).with_context(|| format!("{name:?} cannot run"))?.kind;
        let mut setup = Setup {
            compile_time: started.elapsed(),
            runtime,
            name: name.clone(),
            config: "{}".to_owned(),
            module,
            kind,
            limits: Limits::default(),
            partitions: DEFAULT_PARTITIONS,
            dead_letter_topics: vec!["dlq".to_owned()],
        };
        drop(compiling);
        match &args.config {
            Some(config) => setup.read_config(config, args.topic.as_deref())?,
            None => setup.look_beside_module(args.topic.as_deref())?,
        }
        setup.partitions = args.partitions.unwrap_or(setup.partitions);
        Ok(setup)
    }

    /// Starts a fresh instance.
    pub fn load(&self, listener: Option<Listener>) -> anyhow::Result<Plugin> {
        let log = Log { label: &self.name, listener };
        let plugin = self.runtime.load(&self.module, self.kind, &self.config, self.limits, log);
        plugin.map_err(|error| match error {
            LoadError::Config(_) => usage(format!("{error}; see --config")),
            _ => anyhow::Error::new(error).context(format!("{:?} cannot run", self.name)),
        })
    }

    fn read_config(&mut self, config: &str, topic: Option<&str>) -> anyhow::Result<()> {
        let path = Path::new(config);
        let is_text =
            fs::metadata(path).is_err() && (config.is_empty() || config.contains(['=', '{']));
        if is_text {
            self.config = pipeline_file::parse_config("--config", config).map_err(usage)?;
        } else if !weirlog_pipeline::file::holds_topics(path).map_err(usage)? {
            self.config = pipeline_file::read_config(path).map_err(usage)?;
        } else {
            let file = pipeline_file::read(path).result.map_err(usage)?;
            let (own, all) = (self.own_stages(&file, topic), self.stages(&file, topic));
            self.adopt(path, if own.is_empty() { &all } else { &own })?;
        }
        Ok(())
    }

    fn look_beside_module(&mut self, topic: Option<&str>) -> anyhow::Result<()> {
        let module = Path::new(&self.name);
        let path = module.with_file_name(PIPELINE_FILE);
        if module.is_file() && path.is_file() {
            // Unless it is TOML, there is no telling whether it names the module.
            weirlog_pipeline::file::holds_topics(&path).map_err(usage)?;
        }
        let reading = pipeline_file::read(&path);
        if reading.files.iter().any(|file| file.file_name() == module.file_name()) {
            let file = reading.result.map_err(usage)?;
            self.adopt(&path, &self.own_stages(&file, topic))?;
            note(format!("Using the config and limits in {}.", path.display()));
        }
        Ok(())
    }

    /// The stages of the module's kind.
    fn stages<'f>(&self, file: &'f PipelineFile, topic: Option<&str>) -> Vec<Stage<'f>> {
        let topics = file.topics.iter().filter(|it| topic.is_none_or(|name| name == it.name));
        let stage = |topic: &'f TopicSpec| {
            let (_, stage) = topic.pipeline.as_ref()?.stages().find(|it| it.0 == self.kind)?;
            Some((topic, stage))
        };
        topics.filter_map(stage).collect()
    }

    /// Those that run this very module.
    fn own_stages<'f>(&self, file: &'f PipelineFile, topic: Option<&str>) -> Vec<Stage<'f>> {
        let hash = admin::module_hash(&self.module);
        self.stages(file, topic).into_iter().filter(|(_, stage)| stage.module == hash).collect()
    }

    fn adopt(&mut self, path: &Path, stages: &[Stage<'_>]) -> anyhow::Result<()> {
        let kind = self.kind;
        let [(topic, stage)] = stages else {
            let names: Vec<_> = stages.iter().map(|(topic, _)| topic.name.as_str()).collect();
            return Err(usage(match names.is_empty() {
                true => format!("{path:?} has no such {kind} stage; see --config and --topic"),
                false => {
                    format!("{path:?} has a {kind} stage on {}; give --topic", names.join(" and "))
                }
            }));
        };
        self.config = stage.config.clone();
        self.limits = policies::limits(stage.limits);
        self.partitions = topic.partitions.map_or(self.partitions, i32::unsigned_abs);
        self.dead_letter_topics =
            topic.pipeline.iter().flat_map(|it| it.dead_letter_topics.clone()).collect();
        Ok(())
    }
}

type Stage<'f> = (&'f TopicSpec, &'f StageSpec);
