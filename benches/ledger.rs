//! What the task ledger costs at 10,000 and at 1,000,000 stored tasks.
//! `docs/performance.md` has the method and the figures.

use std::{path::Path, process::Command, time::Instant};

use turnlane::{
    BoxError, Builder, Config, Handle, NewTask, NotifyPolicy, Paging, TaskFilter, TaskOutcome,
    TaskStatus,
};

const SIZES: [u32; 2] = [10_000, 1_000_000];
const REPEATS: u32 = 201;

async fn start(directory: &Path) -> Result<Handle, BoxError> {
    Ok(Builder::new(Config::default()).state_dir(directory).start().await?)
}

/// Records three tasks that end in different ways, then copies their rows up to `size`. Half of
/// the copies are in one session, one in ten has failed or is lost, and all ended an hour ago.
async fn fill(directory: &Path, size: u32) -> Result<(), BoxError> {
    let handle = start(directory).await?;
    for outcome in [
        TaskOutcome::Succeeded("42 rows".into()),
        TaskOutcome::Failed("no quota".into()),
        TaskOutcome::Lost("gone".into()),
    ] {
        let task = NewTask::new("Export last month's orders.").notify(NotifyPolicy::Silent);
        handle.track("chat", task).await?.finish(outcome).await?;
    }
    handle.shutdown().await;
    rusqlite::Connection::open(directory.join("turnlane.sqlite"))?.execute_batch(&format!(
        "PRAGMA cache_size = -500000;
         BEGIN;
         CREATE TEMP TABLE patterns AS SELECT * FROM task_runs JOIN task_delivery_state ON task = row;
         CREATE TEMP TABLE copies AS
             WITH RECURSIVE numbers (n) AS (VALUES (4) UNION ALL SELECT n + 1 FROM numbers WHERE n < {size})
             SELECT n, CASE n % 20 WHEN 0 THEN 2 WHEN 1 THEN 3 ELSE 1 END AS pattern, 'task-' || n AS id,
                    iif(n % 2, 'agent:main:chat', 'agent:main:s' || (n % 5000)) AS key FROM numbers;
         INSERT INTO task_runs
             SELECT n, id, runtime, status, agent_id, key, NULL, NULL, NULL, ended_at - 3600000,
                    cleanup_after, prune_at, flaws, json_set(record, '$.taskId', id, '$.ownerKey', key)
             FROM copies CROSS JOIN patterns ON row = pattern;
         INSERT INTO task_delivery_state SELECT n, NULL, state FROM copies CROSS JOIN patterns ON row = pattern;
         COMMIT;"
    ))?;
    Ok(())
}

/// Prints the median of the times, in microseconds, that `once` returns.
async fn report(
    name: &str,
    mut once: impl AsyncFnMut(u32) -> Result<f64, BoxError>,
) -> Result<(), BoxError> {
    let mut times = Vec::new();
    for repeat in 0..REPEATS {
        times.push(once(repeat).await?);
    }
    times.sort_by(f64::total_cmp);
    println!("{name}, µs\t{}", times[times.len() / 2]);
    Ok(())
}

async fn time<T, E: Into<BoxError>>(
    work: impl Future<Output = Result<T, E>>,
    is_right: impl Fn(&T) -> bool,
) -> Result<f64, BoxError> {
    let began = Instant::now();
    let output = work.await.map_err(Into::into)?;
    let took = began.elapsed().as_secs_f64() * 1e6;
    if is_right(&output) { Ok(took) } else { Err("a wrong answer".into()) }
}

async fn measure(directory: &Path, size: u32) -> Result<(), BoxError> {
    report("start-up", async |_| {
        let began = Instant::now();
        let handle = start(directory).await?;
        let took = began.elapsed().as_secs_f64() * 1e6;
        handle.shutdown().await;
        Ok(took)
    })
    .await?;
    let handle = start(directory).await?;
    let spread = |repeat: u32| 4 + (repeat * 7919 * (size / SIZES[0])) % (size - 4);
    let failed = TaskFilter { status: Some(TaskStatus::Failed), ..TaskFilter::default() };
    report("idle sweep", async |_| time(handle.maintain(), |swept| swept.pruned == 0).await)
        .await?;
    report("tasks show", async |n| {
        time(handle.task(format!("task-{}", spread(n))), |task| !task.status.is_active()).await
    })
    .await?;
    for (name, filter) in [("tasks list", TaskFilter::default()), ("tasks list --status", failed)] {
        report(name, async |_| {
            time(handle.tasks(filter, Paging::default()), |page| page.items.len() == 100).await
        })
        .await?;
    }
    report("status", async |_| {
        time(handle.status(), |status| status.tasks.tracked == u64::from(size)).await
    })
    .await?;
    report("/tasks", async |_| {
        time(handle.submit("chat", "/tasks"), |receipt| receipt.status.reply.is_some()).await
    })
    .await?;

    let other = rusqlite::Connection::open(directory.join("turnlane.sqlite"))?;
    report("sweep with ten due", async |n| {
        let first = 4 + n * (size / REPEATS - 1);
        other.execute(
            "UPDATE task_runs SET prune_at = 0 WHERE row BETWEEN ?1 AND ?1 + 9",
            [first],
        )?;
        time(handle.maintain(), |swept| swept.pruned == 10).await
    })
    .await?;
    let status = std::fs::read_to_string("/proc/self/status")?;
    let peak =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    println!("peak resident, KiB\t{}", peak.ok_or("no figure for memory")?);
    handle.shutdown().await;
    Ok(())
}

/// Each size is measured in a process of its own, so that its memory is its own.
fn main() -> Result<(), BoxError> {
    let system = actix_rt::System::new();
    if let [_, mode, directory, size] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "measure"
    {
        return system.block_on(measure(directory.as_ref(), size.parse()?));
    }
    let mut results = Vec::new();
    for size in SIZES {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        system.block_on(fill(directory.path(), size))?;
        let mut child = Command::new(std::env::current_exe()?);
        let output = child.arg("measure").arg(directory.path()).arg(size.to_string()).output()?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into());
        }
        results.push(String::from_utf8(output.stdout)?);
    }
    println!("{:26} {:>9} {:>9}  ratio", "stored tasks", SIZES[0], SIZES[1]);
    let figures = |result: &'_ str| -> Vec<(String, f64)> {
        result
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .filter_map(|(name, figure)| Some((name.into(), figure.parse().ok()?)))
            .collect()
    };
    for ((name, small), (_, large)) in figures(&results[0]).into_iter().zip(figures(&results[1])) {
        println!("{name:26} {small:9.0} {large:9.0}  {:.2}", large / small);
    }
    Ok(())
}
