//! Weirlog's cluster rules, as pure state machines.
