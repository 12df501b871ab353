//! One connection to one broker. A response is decoded only if it answers a request that was sent,
//! and a connection that may be out of step is never used again.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion, Request, StrBytes, VersionRange};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};

use crate::encode::{EncodeError, message_frame, private_frame};
use crate::frame::{FrameError, FrameReader};
use crate::request::api_name;
use crate::stream::{self, ReadHalf, Stream, WriteHalf};
use crate::tls::Connector;
use crate::{Login, reason};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

/// Longer than anyone waits, and short enough to add to the clock.
const MAX_TIMEOUT: Duration = Duration::from_secs(u32::MAX as u64);

const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// A failure to talk to a broker.
#[derive(Debug, thiserror::Error)]
pub struct ClientError {
    /// The address that was given to [`Client::connect`].
    pub address: String,
    /// What went wrong.
    pub kind: ClientErrorKind,
    connecting: bool,
}

impl ClientError {
    /// Whether the login or TLS is at fault, so that trying again will not help.
    pub fn is_login(&self) -> bool {
        matches!(self.kind, ClientErrorKind::Login(_) | ClientErrorKind::Frame(FrameError::Tls))
    }
}

impl std::fmt::Display for ClientError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (address, kind) = (self.address.escape_debug(), &self.kind);
        if self.is_login() {
            write!(f, "cannot log in to the broker at {address}: {kind}")
        } else if self.connecting {
            write!(f, "cannot connect to {address}: {kind}. Is a broker running there?")
        } else {
            write!(f, "a request to the broker at {address} failed: {kind}")
        }
    }
}

/// What went wrong between a client and a broker.
#[derive(Debug, thiserror::Error)]
pub enum ClientErrorKind {
    /// Connecting or sending failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Receiving failed.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The request cannot be encoded. Nothing was sent.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The broker closed the connection.
    #[error("it closed the connection without an answer")]
    Closed,
    /// The time for the call ran out.
    #[error("no answer came within {0:?}")]
    TimedOut(Duration),
    /// The broker and the client share no version of an API. Nothing was sent.
    #[error("it serves no version of {} that this client speaks", api_name(*.0))]
    Unsupported(i16),
    /// The response makes no sense.
    #[error("its answer is not understood ({0})")]
    Malformed(String),
    /// One end did not accept the other.
    #[error("{0}")]
    Login(String),
    /// An earlier call failed or was cancelled half way.
    #[error("an earlier request on this connection did not finish; connect again")]
    Broken,
}

/// A connection to a broker, which it trusts to send true array lengths.
///
/// Once a call has timed out, failed on the network or been cancelled, all later ones fail.
#[derive(Debug)]
pub struct Client {
    address: String,
    client_id: StrBytes,
    frames: FrameReader<ReadHalf>,
    writer: WriteHalf,
    served: Vec<ApiVersion>,
    timeout: Duration,
    last_sent_id: i32,
    last_answered_id: i32,
    /// Set before each step on the network, and cleared only by its success.
    broken: bool,
}

/// Which request a response may answer.
#[derive(Clone, Copy)]
enum Answering {
    LastSent,
    /// Some may never be answered, as with `acks=0`.
    AnyUnanswered,
}

impl Client {
    /// Connects to `HOST:PORT`, and asks which versions are served there.
    pub async fn connect(address: &str, client_id: &str) -> Result<Client, ClientError> {
        Client::open(address, client_id, None).await
    }

    /// The same, and logs in.
    pub async fn connect_as(
        address: &str,
        client_id: &str,
        login: &Login,
    ) -> Result<Client, ClientError> {
        let mut client = Client::open(address, client_id, login.tls.as_ref()).await?;
        let outcome = client.log_in(login.password.as_ref()).await;
        outcome.map_err(|kind| client.error(kind)).map(|()| client)
    }

    async fn open(
        address: &str,
        client_id: &str,
        tls: Option<&Connector>,
    ) -> Result<Client, ClientError> {
        let failed = |kind| ClientError { address: address.to_owned(), kind, connecting: true };
        let stream = timeout(DEFAULT_TIMEOUT, dial(address, tls)).await;
        let stream = stream.unwrap_or(Err(ClientErrorKind::TimedOut(DEFAULT_TIMEOUT)));
        let (reader, writer) = stream::split(stream.map_err(failed)?);
        let mut client = Client {
            address: address.to_owned(),
            client_id: client_id.to_owned().into(),
            frames: FrameReader::new(reader, MAX_RESPONSE_BYTES),
            writer,
            served: Vec::new(),
            timeout: DEFAULT_TIMEOUT,
            last_sent_id: 0,
            last_answered_id: 0,
            broken: false,
        };

        // Every broker serves version 0, and later ones add nothing that is needed here.
        let response = client.call_at(0, &ApiVersionsRequest::default()).await;
        let response = response.map_err(|error| match error.kind {
            // A client learns only now that its certificate was refused.
            ClientErrorKind::Frame(FrameError::Io(cause)) => failed(blame(cause)),
            kind => failed(kind),
        })?;
        if let Some(error) = ResponseError::try_from_code(response.error_code) {
            return Err(failed(ClientErrorKind::Malformed(format!("ApiVersions gave {error}"))));
        }
        client.served = response.api_keys;
        Ok(client)
    }

    /// Sets how long each later call, send or receive may take. The default is 30 seconds.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout.min(MAX_TIMEOUT);
    }

    /// The highest version of `R` that both ends speak.
    pub fn version<R: Request>(&self) -> Result<i16, ClientError> {
        let served = self.served.iter().find(|api| api.api_key == R::KEY);
        served
            .map(|api| {
                R::VERSIONS.intersect(&VersionRange { min: api.min_version, max: api.max_version })
            })
            .filter(|shared| !shared.is_empty())
            .map(|shared| shared.max)
            .ok_or_else(|| self.error(ClientErrorKind::Unsupported(R::KEY)))
    }

    /// Sends a request at [the highest shared version](Self::version), and waits for its response.
    ///
    /// From version 13, Produce and Fetch name a topic by its id alone.
    pub async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, ClientError> {
        self.call_at(self.version::<R>()?, request).await
    }

    /// Sends a request at `version`, advertised or not, and waits for its response.
    pub async fn call_at<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<R::Response, ClientError> {
        let deadline = self.deadline();
        self.send(message_frame(&self.header(R::KEY, version), version, request), deadline).await?;
        self.response::<R>(version, Answering::LastSent, deadline).await
    }

    /// Sends a request and does not wait. Its response, if it has one, must be
    /// [received](Self::receive) before the next call.
    pub async fn send_at<R: Request>(
        &mut self,
        version: i16,
        request: &R,
    ) -> Result<(), ClientError> {
        let frame = message_frame(&self.header(R::KEY, version), version, request);
        self.send(frame, self.deadline()).await
    }

    /// Waits for the next response. They come in the order of their requests.
    pub async fn receive<R: Request>(&mut self, version: i16) -> Result<R::Response, ClientError> {
        self.response::<R>(version, Answering::AnyUnanswered, self.deadline()).await
    }

    /// Sends one of Weirlog's own requests, and returns the payload of its response.
    pub async fn call_private(&mut self, key: i16, payload: &[u8]) -> Result<Bytes, ClientError> {
        let deadline = self.deadline();
        self.send(private_frame(&self.header(key, 0), payload), deadline).await?;
        self.response_body(0, Answering::LastSent, deadline).await
    }

    fn header(&self, key: i16, version: i16) -> RequestHeader {
        RequestHeader::default()
            .with_request_api_key(key)
            .with_request_api_version(version)
            .with_correlation_id(self.last_sent_id.wrapping_add(1))
            .with_client_id(Some(self.client_id.clone()))
    }

    async fn send(
        &mut self,
        frame: Result<Vec<u8>, EncodeError>,
        deadline: Instant,
    ) -> Result<(), ClientError> {
        let frame = frame.map_err(|error| self.error(error))?;
        self.begin_step()?;
        let write = async {
            self.writer.write_all(&frame).await?;
            self.writer.flush().await
        };
        let written = timeout_at(deadline, write).await;
        written.map_err(|_| self.timed_out())?.map_err(|error| self.error(error))?;
        self.last_sent_id = self.last_sent_id.wrapping_add(1);
        self.broken = false;
        Ok(())
    }

    async fn response<R: Request>(
        &mut self,
        version: i16,
        answering: Answering,
        deadline: Instant,
    ) -> Result<R::Response, ClientError> {
        let mut body =
            self.response_body(R::Response::header_version(version), answering, deadline).await?;
        R::Response::decode(&mut body, version).map_err(|error| self.malformed(error))
    }

    async fn response_body(
        &mut self,
        header_version: i16,
        answering: Answering,
        deadline: Instant,
    ) -> Result<Bytes, ClientError> {
        self.begin_step()?;
        let frame = timeout_at(deadline, self.next_frame()).await;
        let mut frame = frame.map_err(|_| self.timed_out())?.map_err(|kind| self.error(kind))?;
        let header = ResponseHeader::decode(&mut frame, header_version);
        let id = header.map_err(|error| self.malformed(error))?.correlation_id;

        let age = |id: i32| self.last_sent_id.wrapping_sub(id).cast_unsigned();
        let awaited = match answering {
            Answering::LastSent => age(id) == 0,
            Answering::AnyUnanswered => age(id) < age(self.last_answered_id),
        };
        if !awaited {
            let last = self.last_sent_id;
            return Err(
                self.malformed(format!("it answers request {id}, and the last sent was {last}"))
            );
        }
        self.last_answered_id = id;
        self.broken = false;
        Ok(frame)
    }

    async fn next_frame(&mut self) -> Result<Bytes, ClientErrorKind> {
        let len = self.frames.next_len().await?.ok_or(ClientErrorKind::Closed)?;
        Ok(self.frames.body(len).await?)
    }

    fn begin_step(&mut self) -> Result<(), ClientError> {
        if std::mem::replace(&mut self.broken, true) {
            return Err(self.error(ClientErrorKind::Broken));
        }
        Ok(())
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.timeout
    }

    fn timed_out(&self) -> ClientError {
        self.error(ClientErrorKind::TimedOut(self.timeout))
    }

    fn malformed(&self, error: impl std::fmt::Display) -> ClientError {
        self.error(ClientErrorKind::Malformed(reason(error)))
    }

    fn error(&self, kind: impl Into<ClientErrorKind>) -> ClientError {
        ClientError { address: self.address.clone(), kind: kind.into(), connecting: false }
    }
}

async fn dial(address: &str, tls: Option<&Connector>) -> Result<Stream, ClientErrorKind> {
    let socket = TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Stream::Left(socket)) };
    tls.connect(address, socket).await.map_err(|cause| match cause.kind() {
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset => {
            io::Error::other("it hung up in the TLS handshake, as a port without TLS does").into()
        }
        _ => blame(cause),
    })
}

/// Tells a refusal by TLS from a failure of the network.
fn blame(cause: io::Error) -> ClientErrorKind {
    match cause.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()) {
        // What `openssl req -x509` makes, unless it is told otherwise.
        true if cause.to_string().contains("CaUsedAsEndEntity") => ClientErrorKind::Login(
            "TLS failed: its certificate is an authority's; a node's needs basicConstraints=CA:FALSE".into(),
        ),
        true => ClientErrorKind::Login(format!("TLS failed: {cause}")),
        false => ClientErrorKind::Io(cause),
    }
}
