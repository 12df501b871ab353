//! A plugin's instances. There are never more than `MAX_INSTANCES`, however many threads call.

use parking_lot::{Condvar, Mutex};

use crate::instance::Instance;

const MAX_INSTANCES: usize = 8;

/// A place for one instance, empty until one is needed and after a fault.
pub(crate) type Seat = Option<Box<Instance>>;

pub(crate) struct Pool {
    /// A stack, so that a lone caller always gets the same warm instance.
    free: Mutex<Vec<Seat>>,
    returned: Condvar,
}

impl Pool {
    pub fn new(first: Instance) -> Self {
        let seats = (1..MAX_INSTANCES).map(|_| None).chain([Some(Box::new(first))]);
        Self { free: Mutex::new(seats.collect()), returned: Condvar::new() }
    }

    /// Takes a seat, and waits for one if other threads have them all.
    pub fn lease(&self) -> Lease<'_> {
        let mut free = self.free.lock();
        loop {
            match free.pop() {
                Some(seat) => return Lease { pool: self, seat },
                None => self.returned.wait(&mut free),
            }
        }
    }
}

pub(crate) struct Lease<'a> {
    pool: &'a Pool,
    pub seat: Seat,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        self.pool.free.lock().push(self.seat.take());
        self.pool.returned.notify_one();
    }
}
