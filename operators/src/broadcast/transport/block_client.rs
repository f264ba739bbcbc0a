//! Fetches broadcast blocks from one process by HTTP, over a connection that is kept between blocks.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

use super::block_server::{self, Access};
use crate::cluster::{Connection, Tls};

/// How long a source may be silent before its block is asked for on the side channel.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct BlockClient {
    agent: ureq::Agent,
    host: String,
    token: blake3::Hash,
}

impl BlockClient {
    pub fn new(host: String, Access { token, tls }: Access) -> Self {
        // Peers reach each other directly, whatever proxy the environment names.
        let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).build();
        let agent = ureq::Agent::with_parts(config, Dialler(tls), DefaultResolver::default());
        Self { agent, host, token }
    }

    /// The block with its header. The connection is reused only if this is read to the end.
    pub fn get(&self, variable: u64, block: u32) -> io::Result<impl Read> {
        let path = format!("/{}", block_server::file_name(variable, block));
        let proof = block_server::proof(self.token, &path);
        let request = self.agent.get(format!("http://{}{path}", self.host));
        let response = request.header("authorization", format!("Bearer {proof}")).call();
        Ok(response.map_err(ureq::Error::into_io)?.into_body().into_reader())
    }
}

/// Gives ureq the cluster's own connections, since its TLS knows only certificates.
#[derive(Debug)]
struct Dialler(Option<Tls>);

impl Connector for Dialler {
    type Out = Buffered;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _chained: Option<()>,
    ) -> Result<Option<Buffered>, ureq::Error> {
        let socket = TcpStream::connect(&details.addrs[..])?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let mut connection = Connection::new(socket);
        if let Some(tls) = &self.0 {
            connection.connect_tls(tls)?;
        }
        let config = details.config;
        let buffers = LazyBuffers::new(config.input_buffer_size(), config.output_buffer_size());
        Ok(Some(Buffered { connection, buffers }))
    }
}

#[derive(Debug)]
struct Buffered {
    connection: Connection,
    buffers: LazyBuffers,
}

impl Transport for Buffered {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        Ok((&self.connection).write_all(&self.buffers.output()[..amount])?)
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let count = (&self.connection).read(self.buffers.input_append_buf())?;
        self.buffers.input_appended(count);
        Ok(count > 0)
    }

    fn is_open(&mut self) -> bool {
        !self.connection.is_closed()
    }
}
