//! Framing, requests, responses and the client, through the crate's public interface.

mod client;
mod frames;
mod requests;
mod responses;
