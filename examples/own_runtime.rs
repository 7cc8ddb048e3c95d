//! A host's own agent loop behind the queue. It takes steering by calling the boundary.
//!
//! Run it with `cargo run --example own_runtime`.

use std::{collections::VecDeque, sync::Arc};

use tokio::sync::Semaphore;
use turnlane::{
    BoxError, Builder, Config, Disposition, EventKind, Prompt, RunContext, Runtime, async_trait,
};

/// Visits the places that a message lists. A message that arrives on the way replaces the rest of
/// the trip.
struct Tour {
    /// Each visit takes one permit, which stands in for slow work.
    visits: Arc<Semaphore>,
}

#[async_trait]
impl Runtime for Tour {
    async fn run(&self, run: RunContext) -> Result<String, BoxError> {
        let (mut ahead, mut visited) = (places(run.prompt()), Vec::new());
        loop {
            while let Some(place) = ahead.pop_front() {
                run.stream(&format!("Visiting {place}. "));
                // A stop ends the wait. A steer does not: it is looked for afterwards.
                run.until_aborted(self.visits.acquire()).await??.forget();
                visited.push(place);

                // The boundary. What it returns is already in the transcript, and is this run's
                // to answer.
                if let Some(latest) = run.steer().await?.last() {
                    ahead = places(latest);
                }
            }

            // The last boundary. If a message got in, `answer` has gone out as a reply and the run
            // goes on. One that comes later still starts the next run, so none is lost.
            let answer = format!("Visited {}.", visited.join(", "));
            match run.steer_after(&answer).await?.last() {
                Some(latest) => ahead = places(latest),
                None => return Ok(answer),
            }
        }
    }
}

fn places(prompt: &Prompt) -> VecDeque<String> {
    prompt.text.split(',').map(|place| place.trim().to_owned()).collect()
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (state, visits) = (tempfile::tempdir()?, Arc::new(Semaphore::new(0)));
    let builder = Builder::new(Config::default()).state_dir(state.path());
    // This host runs on plain tokio, so the actors get a thread of their own.
    let agent = builder.runtime(Tour { visits: visits.clone() }).start_on_thread().await?;

    let mut events = agent.subscribe_to("trip")?;
    let plan = agent.submit("trip", "Porto, Madrid, Paris").await?;
    while let Some(event) = events.recv().await {
        if let EventKind::Delta { text, .. } = &event?.kind {
            println!("{text}");
            break;
        }
    }

    // The run is in Porto. It finishes there, and then hears this.
    let change = agent.submit("trip", "Seville, Granada").await?;
    println!("The change of plan is {}.", change.disposition);
    assert_eq!(change.disposition, Disposition::Steering);
    visits.add_permits(5);

    let reply = agent.outcome("trip", &plan.status.id).await?.reply.ok_or("no reply")?;
    println!("{}", reply.text);
    assert_eq!(&*reply.text, "Visited Porto, Seville, Granada.");
    assert_eq!(reply.inputs, [plan.status.id, change.status.id]);

    agent.shutdown().await;
    Ok(())
}
