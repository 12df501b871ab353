//! Framing, requests, responses, SCRAM, the client and peers, through the crate's public interface.

mod client;
mod frames;
mod peers;
mod requests;
mod responses;
mod scram;
