//! A driver's standard output or error, kept until the host can redact and log it.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use wasmtime_wasi::cli::{IsTerminal, StdoutStream};
use wasmtime_wasi::p2::{OutputStream, Pollable, StreamResult};

use crate::limits::LOG_LINE_OVERHEAD;
use crate::locked;

const MAX_WRITE_BYTES: usize = 64 * 1024;

/// Output past the limit is dropped. It does not end the call, since a driver's libraries may print
/// without its author's knowledge.
#[derive(Clone)]
pub(super) struct Printed(Arc<Mutex<Buffer>>);

struct Buffer {
    bytes: Vec<u8>,
    room: usize,
    overflowed: bool,
}

impl Printed {
    pub(super) fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Buffer { bytes: Vec::new(), room: limit, overflowed: false })))
    }

    /// What was printed since it was last taken. Until the call has ended, an unfinished line holds
    /// it back, because half of a secret would not be recognised.
    pub(super) fn take(&self, call_has_ended: bool) -> String {
        let bytes = &mut locked(&self.0).bytes;
        let ready = call_has_ended || bytes.ends_with(b"\n");
        String::from_utf8_lossy(&if ready { std::mem::take(bytes) } else { Vec::new() })
            .into_owned()
    }

    pub(super) fn overflowed(&self) -> bool {
        locked(&self.0).overflowed
    }
}

impl Buffer {
    fn push(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            let cost = piece.len() + if piece.ends_with(b"\n") { LOG_LINE_OVERHEAD } else { 0 };
            if self.overflowed || cost > self.room {
                self.overflowed = true;
                // The unfinished line may end inside a secret.
                self.bytes.truncate(memchr::memrchr(b'\n', &self.bytes).map_or(0, |at| at + 1));
                return;
            }
            self.room -= cost;
            self.bytes.extend_from_slice(piece);
        }
    }
}

impl IsTerminal for Printed {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Printed {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    // Only WASI 0.3 asks for this, and the host does not link it.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[wasmtime_wasi::async_trait]
impl Pollable for Printed {
    async fn ready(&mut self) {}
}

impl OutputStream for Printed {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        locked(&self.0).push(&bytes);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(MAX_WRITE_BYTES)
    }
}
