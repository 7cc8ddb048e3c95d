//! For a runtime whose runs need a worker as well as a slot.

use crate::types::Wait;

/// Hears that a worker has been set aside, or why none has.
pub type Listener = Box<dyn Fn(Result<(), Wait>) + Send>;

/// A session's place in the line for a worker. Its input stays queued until it has one, so that a
/// restart, a cancel or a timeout treats it as any other that has not begun. Dropping it waives.
pub trait Booking {
    /// Asks for a worker. `tell` hears at once, and again at each change until there is one.
    fn seek(&self, tell: Listener);

    /// Lets others have the worker. A later [`Self::seek`] has the same place in the line.
    fn waive(&self);
}
