//! Stands in for Raft: one ordered log of commands, which a node can add to and learn from only while
//! it is linked to a controller that has a majority. The decisions are the real ones.

use std::rc::Rc;

use weirlog_cluster::{Command, Metadata, Outcome, Sign};
use weirlog_records::NodeId;

use crate::events::Life;
use crate::{Mark, Sim, short};

const TICK_MS: u64 = 200;

pub(crate) struct Quorum {
    /// The metadata after each command.
    pub images: Vec<Rc<Metadata>>,
    controller: NodeId,
    /// The ISR changes that are being kept from the controller, if they are.
    held: Option<Vec<Command>>,
}

impl Default for Quorum {
    fn default() -> Quorum {
        Quorum { images: vec![Rc::default()], controller: NodeId(0), held: None }
    }
}

impl Quorum {
    pub fn latest(&self) -> &Rc<Metadata> {
        &self.images[self.images.len() - 1]
    }

    /// Makes all the commands so far look like one.
    pub fn hide_all_but_latest(&mut self) {
        let latest = self.latest().clone();
        self.images.fill(latest);
    }
}

impl Sim {
    /// Carries out a command, as an operator's would be. It gives nothing if the command is refused.
    pub fn commit(&mut self, command: Command) -> Option<Outcome> {
        let before = self.quorum.latest().clone();
        let mut after = Metadata::clone(&before);
        let outcome = after.apply(command.clone()).ok()?;
        if let Command::ChangeIsr(changes) = &command {
            for change in changes {
                if after.assignment(change.partition).is_some_and(|held| held.isr != change.isr) {
                    self.mark(Mark::IsrChangeRefused);
                }
            }
        }
        for ((id, old), (_, new)) in before.assignments().zip(after.assignments()) {
            if old == new {
                continue;
            }
            self.note(format_args!("{} is {new:?}", short(id)));
            match new.leader.filter(|leader| !old.isr.contains(leader)) {
                Some(leader) if old.elr.contains(&leader) => self.mark(Mark::ElectionFromElr),
                Some(_) if old.leader.is_none() => self.mark(Mark::ElectionByReportedLogs),
                _ => {}
            }
            if old.reassignment.is_some() && new.reassignment.is_none() {
                self.mark(Mark::MoveFinished);
            }
        }
        self.quorum.images.push(Rc::new(after));
        self.node_ids().for_each(|node| self.teach(node));
        Some(outcome)
    }

    /// Keeps the leaders' ISR changes from the controller.
    pub fn hold_isr_changes(&mut self) {
        self.quorum.held.get_or_insert_default();
    }

    /// How many ISR changes are being kept from the controller.
    pub fn held_isr_changes(&self) -> usize {
        self.quorum.held.as_ref().map_or(0, Vec::len)
    }

    /// Hands the controller the ISR changes that were kept from it.
    pub fn release_isr_changes(&mut self) {
        for command in self.quorum.held.take().unwrap_or_default() {
            self.commit(command);
        }
    }

    /// A node's command. Hearing nothing back does not mean that it had no effect, or will have none.
    pub(crate) fn propose(
        &mut self,
        from: Life,
        command: Command,
        then: impl FnOnce(&mut Sim, Option<Outcome>) + 'static,
    ) {
        if let (Some(held), Command::ChangeIsr(_)) = (&mut self.quorum.held, &command) {
            held.push(command);
            return then(self, None);
        }
        // A dead process's registration would only make its successor exit and start again.
        let sender = matches!(command, Command::Register(_)).then_some(from);
        if sender.is_none() && self.reaches_quorum(from.node) && self.has_mishap() {
            let (copy, delay_ms) = (command.clone(), self.random.below(3000));
            self.after(delay_ms, None, move |sim| drop(sim.commit(copy)));
        }
        self.soon(sender, move |sim| {
            let outcome = if sim.reaches_quorum(from.node) { sim.commit(command) } else { None };
            let index = sim.quorum.images.len() - 1;
            sim.soon(from, move |sim| {
                let outcome = outcome.filter(|_| sim.reaches_quorum(from.node));
                if outcome.is_some() {
                    sim.learn(from, index);
                }
                then(sim, outcome);
            });
        });
    }

    /// The controller's round, which goes on for ever.
    pub(crate) fn control(&mut self) {
        self.after(TICK_MS, None, Sim::control);
        self.forgive_losses();
        if !self.has_majority(self.quorum.controller) {
            let able: Vec<_> = self.node_ids().filter(|node| self.has_majority(*node)).collect();
            if !able.is_empty() {
                self.quorum.controller = self.random.pick(&able);
            }
            return;
        }
        let (controller, image) = (self.quorum.controller, self.quorum.latest().clone());
        let life = self.running(controller).life;
        for (&node, broker) in image.brokers() {
            self.teach(node);
            let sign = match self.process(node) {
                _ if !self.are_linked(controller, node) => continue,
                None => Sign::Gone,
                Some(process) if process.paused_until_ms > self.now_ms => continue,
                Some(process) if process.life.incarnation != broker.incarnation => Sign::Gone,
                Some(process) if process.has_recovered => Sign::Ready,
                Some(_) => Sign::Starting,
            };
            let epoch = broker.epoch;
            self.soon(life, move |sim| {
                let now_ms = sim.now(controller).monotonic_ms;
                sim.running(controller).liveness.heard(node, epoch, sign, now_ms);
            });
        }
        let (timeout_ms, now_ms) =
            (self.limits.broker_session_timeout_ms, self.now(controller).monotonic_ms);
        for command in self.running(controller).liveness.verdicts(&image, timeout_ms, now_ms) {
            self.note(format_args!("{command:?}"));
            self.propose(life, command, |_, _| {});
        }
    }

    fn teach(&mut self, node: NodeId) {
        let index = self.quorum.images.len() - 1;
        let Some(life) = self.process(node).filter(|p| p.learned < index).map(|p| p.life) else {
            return;
        };
        self.soon(life, move |sim| {
            if sim.reaches_quorum(node) {
                sim.learn(life, index);
            }
        });
    }

    fn learn(&mut self, life: Life, index: usize) {
        let process = self.running(life.node);
        if process.learned < index {
            process.learned = index;
            self.soon(life, move |sim| sim.reconcile(life));
        }
    }

    fn reaches_quorum(&self, node: NodeId) -> bool {
        self.are_linked(node, self.quorum.controller) && self.has_majority(self.quorum.controller)
    }

    fn has_majority(&self, node: NodeId) -> bool {
        let is_awake = |node| self.process(node).is_some_and(|p| p.paused_until_ms <= self.now_ms);
        let votes =
            self.node_ids().filter(|other| is_awake(*other) && self.are_linked(node, *other));
        is_awake(node) && votes.count() * 2 > self.nodes.len()
    }
}
