//! The checks on what agents depend on: their models and their programs.

use std::time::Duration;

use futures_util::future::join_all;

use super::Report;
use crate::{
    config::{Config, ModelConfig},
    runtime::OpenAiModel,
    types::BoxError,
};

const PATIENCE: Duration = Duration::from_secs(30);

pub(super) async fn check(report: &mut Report, config: &Config) {
    let own = config
        .agents
        .iter()
        .filter_map(|(name, agent)| Some((format!("agents.{name}.model"), agent.model.as_ref()?)));
    let shared = config.model.iter().map(|model| ("model".to_owned(), model));
    let models: Vec<_> = shared.chain(own).collect();
    let answers = join_all(models.iter().map(|(_, model)| probe(model))).await;
    for ((key, model), answer) in models.iter().zip(answers) {
        match answer {
            Ok(()) => report.ok(key, format!("`{}` answers", model.name)),
            Err(error) => {
                let fix = format!(
                    "start its server, or correct `base_url`, `name` or `api_key_env` in [{key}]"
                );
                report.fail(key, error, fix);
            }
        }
    }
    let main = config.agents.get("main").cloned().unwrap_or_default();
    let is_built_in = main.runtime.is_none_or(|runtime| runtime == "builtin");
    if is_built_in && main.model.is_none() && config.model.is_none() {
        report.warn(
            "model",
            "none is configured, so the demo model answers",
            "add a [model] table",
        );
    }
}

async fn probe(config: &ModelConfig) -> Result<(), BoxError> {
    let mut config = config.clone();
    (config.retries, config.timeout) = (0, config.timeout.min(PATIENCE));
    OpenAiModel::new(&config)?.probe().await
}
