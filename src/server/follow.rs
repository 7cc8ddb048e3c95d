//! Joins the stored events to the live ones: each stored event comes once, in order, with no gap.

use std::sync::Arc;

use futures_util::{FutureExt, Stream, stream};

use crate::{
    feed::Subscription,
    service::Handle,
    types::{Error, Event},
};

pub(crate) enum News {
    Event(Arc<Event>),
    /// The reader fell this many events behind. The stored ones among them come next.
    Missed(u64),
    /// It has had those, and from here on passing events reach it again.
    CaughtUp,
}

/// The events of one session or all, from now on or from just after the number `after`.
/// It ends when the service has shut down.
pub(crate) fn follow(
    handle: &Handle,
    session: Option<&str>,
    after: Option<u64>,
) -> Result<impl Stream<Item = Result<News, Error>> + use<>, Error> {
    let follower = Follower {
        live: session.map_or_else(|| Ok(handle.subscribe()), |key| handle.subscribe_to(key))?,
        handle: handle.clone(),
        session: session.map(Into::into),
        page: Vec::new().into_iter(),
        behind: after,
        has_missed: false,
        given: 0,
    };
    Ok(stream::try_unfold(follower, |mut follower| async {
        Ok(follower.next().await?.map(|news| (news, follower)))
    }))
}

struct Follower {
    handle: Handle,
    session: Option<String>,
    live: Subscription,
    page: std::vec::IntoIter<Event>,
    /// Where to read on in the store, while catching up.
    behind: Option<u64>,
    has_missed: bool,
    /// The number of the last event given out.
    given: u64,
}

impl Follower {
    async fn next(&mut self) -> Result<Option<News>, Error> {
        loop {
            let event = if let Some(event) = self.page.next() {
                Arc::new(event)
            } else if let Some(after) = self.behind {
                self.read_page(after).await?;
                continue;
            } else if std::mem::take(&mut self.has_missed) {
                return Ok(Some(News::CaughtUp));
            } else {
                match self.live.recv().await {
                    Some(Ok(event)) => event,
                    Some(Err(missed)) => {
                        self.behind = missed.first_seq.map(|first| self.given.max(first - 1));
                        self.has_missed = true;
                        return Ok(Some(News::Missed(missed.count)));
                    }
                    None => return Ok(None),
                }
            };
            if event.seq.is_none_or(|seq| seq > self.given) {
                self.given = event.seq.unwrap_or(self.given);
                return Ok(Some(News::Event(event)));
            }
        }
    }

    async fn read_page(&mut self, after: u64) -> Result<(), Error> {
        // What has been published is in the store already, or is passing news that would come
        // after the events that it led to.
        while self.live.recv().now_or_never().flatten().is_some() {}
        let page = self.handle.events_after(self.session.as_deref(), after).await?;
        self.behind = page.last().and_then(|event| event.seq);
        self.page = page.into_iter();
        Ok(())
    }
}
