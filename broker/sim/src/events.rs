//! The clock and the network. Events run one at a time, by time and then in the order of their making.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use weirlog_records::NodeId;

use crate::{PATIENCE_MS, Sim};

/// How long a request waits for its answer.
const CALL_MS: u64 = 900;

/// Sends the answer to a request.
pub(crate) type Respond<T> = Rc<dyn Fn(&mut Sim, T)>;

/// One start of one node. Its events die with it, and wait while it is paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Life {
    pub node: NodeId,
    pub incarnation: u64,
}

struct Event {
    on: Option<Life>,
    action: Box<dyn FnOnce(&mut Sim)>,
}

#[derive(Default)]
pub(crate) struct Queue {
    events: BTreeMap<(u64, u64), Event>,
    made: u64,
}

impl Sim {
    /// Lets time pass.
    pub fn run_for(&mut self, duration_ms: u64) {
        let until_ms = self.now_ms + duration_ms;
        self.after(duration_ms, None, |_| {});
        while self.now_ms < until_ms {
            self.step();
        }
    }

    /// Runs up to the first event after which `is_done` holds, and panics if that takes a simulated minute.
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Sim) -> bool) {
        let deadline_ms = self.now_ms + PATIENCE_MS;
        while !is_done(self) {
            assert!(self.now_ms < deadline_ms, "waited in vain until {what}");
            self.step();
        }
    }

    fn step(&mut self) {
        let ((at_ms, order), event) = self.queue.events.pop_first().expect("the controller ticks");
        self.now_ms = at_ms;
        if let Some(life) = event.on {
            let Some(process) = self.process(life.node).filter(|p| p.life == life) else { return };
            if process.paused_until_ms > at_ms {
                self.queue.events.insert((process.paused_until_ms, order), event);
                return;
            }
        }
        self.report.events += 1;
        (event.action)(self);
    }

    pub(crate) fn after(
        &mut self,
        delay_ms: u64,
        on: impl Into<Option<Life>>,
        action: impl FnOnce(&mut Sim) + 'static,
    ) {
        self.queue.made += 1;
        let event = Event { on: on.into(), action: Box::new(action) };
        self.queue.events.insert((self.now_ms + delay_ms, self.queue.made), event);
    }

    /// Runs an action after the time that a thread, a disk or a message takes.
    pub(crate) fn soon(
        &mut self,
        on: impl Into<Option<Life>>,
        action: impl FnOnce(&mut Sim) + 'static,
    ) {
        let delay_ms = self.latency_ms();
        self.after(delay_ms, on, action);
    }

    pub(crate) fn latency_ms(&mut self) -> u64 {
        let bound_ms = if self.has_mishap() { self.random.pick(&[100, 400, 2500]) } else { 12 };
        1 + self.random.below(bound_ms)
    }

    pub(crate) fn has_mishap(&mut self) -> bool {
        self.mishap_odds.is_some_and(|odds| self.random.one_in(odds))
    }

    /// Sends a message to the process that a node runs now. It may arrive late, twice or never.
    pub(crate) fn send(
        &mut self,
        from: NodeId,
        to: NodeId,
        action: impl FnOnce(&mut Sim, Life) + Clone + 'static,
    ) {
        let Some(life) = self.process(to).map(|process| process.life) else { return };
        if self.cuts.contains(&(from, to)) || self.has_mishap() {
            return;
        }
        if self.has_mishap() {
            let (copy, delay_ms) = (action.clone(), self.random.below(2000));
            self.after(delay_ms, life, move |sim| copy(sim, life));
        }
        self.soon(life, move |sim| action(sim, life));
    }

    /// Sends an answer, which only the process that asked can take.
    pub(crate) fn reply(
        &mut self,
        from: NodeId,
        to: Life,
        action: impl FnOnce(&mut Sim) + Clone + 'static,
    ) {
        self.send(from, to.node, move |sim, life| {
            if life == to {
                action(sim);
            }
        });
    }

    /// Sends a request from a process, or from a client, whom no cut keeps from any node. `then` gets the
    /// first answer, or none after a while.
    pub(crate) fn call<T: 'static>(
        &mut self,
        from: Option<Life>,
        to: Option<NodeId>,
        serve: impl FnOnce(&mut Sim, Life, Respond<T>) + Clone + 'static,
        then: impl FnOnce(&mut Sim, Option<T>) + 'static,
    ) {
        let then = Rc::new(Cell::new(Some(then)));
        let finish = move |sim: &mut Sim, answer| {
            if let Some(then) = then.take() {
                then(sim, answer);
            }
        };
        let give_up = finish.clone();
        self.after(to.map_or(CALL_MS / 10, |_| CALL_MS), from, move |sim| give_up(sim, None));
        let Some(to) = to else { return };
        let asker = from.map_or(to, |life| life.node);
        let respond: Respond<T> = Rc::new(move |sim, answer| {
            if !sim.cuts.contains(&(to, asker)) && !sim.has_mishap() {
                let finish = finish.clone();
                sim.soon(from, move |sim| finish(sim, Some(answer)));
            }
        });
        self.send(asker, to, move |sim, life| serve(sim, life, respond));
    }

    pub(crate) fn are_linked(&self, one: NodeId, other: NodeId) -> bool {
        !self.cuts.contains(&(one, other)) && !self.cuts.contains(&(other, one))
    }
}
