//! A plugin's instances. There are never more than `MAX_INSTANCES`, however many threads call.

use std::mem;

use parking_lot::{Condvar, Mutex};

use crate::{Usage, instance::Instance};

const MAX_INSTANCES: usize = 8;

/// A place for one instance.
#[derive(Default)]
pub(crate) struct Seat {
    /// None until one is needed, and after a fault.
    pub instance: Option<Box<Instance>>,
    /// That of all the instances that have sat here.
    pub usage: Usage,
}

pub(crate) struct Pool {
    /// A stack, so that a lone caller always gets the same warm instance.
    free: Mutex<Vec<Seat>>,
    returned: Condvar,
}

impl Pool {
    pub fn new(first: Instance) -> Self {
        let first = Seat { instance: Some(Box::new(first)), ..Seat::default() };
        let seats = (1..MAX_INSTANCES).map(|_| Seat::default()).chain([first]);
        Self { free: Mutex::new(seats.collect()), returned: Condvar::new() }
    }

    /// Seats that are taken are left out.
    pub fn usage(&self) -> Usage {
        self.free.lock().iter().map(|seat| seat.usage).fold(Usage::default(), Usage::plus)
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
        self.pool.free.lock().push(mem::take(&mut self.seat));
        self.pool.returned.notify_one();
    }
}
