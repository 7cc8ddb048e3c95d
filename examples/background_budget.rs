//! Workshop reviews and plugins' background completions share three slots, apart from every lane.
//! Reviews hold at most one of them, and the oldest waiter that may run goes next.
//!
//! Run it with `cargo run --example background_budget`.

use tokio::{
    sync::{mpsc, oneshot},
    task::JoinHandle,
};
use turnlane::{Background, BoxError, Builder, CancellationToken, Config, Error, Handle};

/// Background work that says when it starts, and runs until it is finished or cancelled.
struct Job {
    finish: oneshot::Sender<()>,
    result: JoinHandle<Result<String, Error>>,
}

impl Job {
    fn spawn(agent: &Handle, kind: Background, name: &str, starts: &mpsc::Sender<String>) -> Self {
        let (agent, name, starts) = (agent.clone(), name.to_owned(), starts.clone());
        let (finish, finished) = oneshot::channel();
        let work = async move |cancel: CancellationToken| {
            println!("{name} starts");
            _ = starts.send(name.clone()).await;
            // Real work calls a model here. It keeps its slot until it returns, even if cancelled.
            cancel.run_until_cancelled(finished).await;
            format!("{name} is done")
        };
        // This task only waits for the work, so it holds no slot itself.
        Self { finish, result: actix_rt::spawn(async move { agent.background(kind, work).await }) }
    }

    async fn finish(self) -> Result<String, BoxError> {
        _ = self.finish.send(());
        Ok(self.result.await??)
    }
}

#[actix_rt::main]
async fn main() -> Result<(), BoxError> {
    let state = tempfile::tempdir()?;
    let agent = Builder::new(Config::default()).state_dir(state.path()).start().await?;
    let (starts, mut started) = mpsc::channel(8);
    let review = |name| Job::spawn(&agent, Background::Review, name, &starts);
    let dream = |name| Job::spawn(&agent, Background::Plugin("dreaming".into()), name, &starts);

    let (review_1, review_2) = (review("review 1"), review("review 2"));
    let (dream_1, dream_2, dream_3) = (dream("dream 1"), dream("dream 2"), dream("dream 3"));

    // The second review has to wait for the first, and holds up nobody behind it.
    for name in ["review 1", "dream 1", "dream 2"] {
        assert_eq!(started.recv().await.as_deref(), Some(name));
    }
    let budget = agent.lanes().await.pop().ok_or("no budget")?;
    println!("{}: {} active, {} waiting", budget.name, budget.active, budget.waiting);
    assert_eq!((budget.slots, budget.active, budget.waiting), (3, 3, 2));

    // A full budget takes nothing from the lanes that people's messages use.
    assert_eq!(agent.run("chat", "main", async { "at once" }).await?, "at once");

    // The slot that a plugin frees goes past the review, because another is still running.
    assert_eq!(dream_1.finish().await?, "dream 1 is done");
    assert_eq!(started.recv().await.as_deref(), Some("dream 3"));

    assert_eq!(review_1.finish().await?, "review 1 is done");
    assert_eq!(started.recv().await.as_deref(), Some("review 2"));

    // A shutdown cancels what is left, and none of it returns a result.
    agent.shutdown().await;
    for job in [review_2, dream_2, dream_3] {
        assert_eq!(job.result.await?, Err(Error::ShuttingDown));
    }
    Ok(())
}
