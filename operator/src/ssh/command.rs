//! Runs one command over a connection, and keeps only the end of what it prints.

use std::collections::VecDeque;

use russh::client::Msg;
use russh::{Channel, ChannelMsg};

/// Of each stream. It is more than is ever shown, so that redaction sees secrets whole.
const KEPT_BYTES: usize = 32 * 1024;

#[derive(Default)]
pub struct Output {
    pub stdout: Tail,
    pub stderr: Tail,
}

pub enum Exit {
    Status(u32),
    Signal(String),
}

/// Fills `output` as it goes, so that a caller who stops waiting has what came so far.
pub async fn run(
    channel: &mut Channel<Msg>,
    command: &str,
    input: Option<&[u8]>,
    output: &mut Output,
) -> Result<Exit, russh::Error> {
    channel.exec(true, command).await?;
    let mut exit = None;
    while let Some(message) = channel.wait().await {
        match message {
            ChannelMsg::Success => {
                // A command that has ended already takes no input, and its exit says why.
                if let Some(input) = input {
                    channel.data(input).await.ok();
                }
                channel.eof().await.ok();
            }
            ChannelMsg::Failure => return Err(russh::Error::RequestDenied),
            ChannelMsg::Data { data } => output.stdout.push(&data),
            ChannelMsg::ExtendedData { data, .. } => output.stderr.push(&data),
            ChannelMsg::ExitStatus { exit_status } => exit = Some(Exit::Status(exit_status)),
            ChannelMsg::ExitSignal { signal_name, .. } => {
                exit = Some(Exit::Signal(format!("{signal_name:?}")));
            }
            ChannelMsg::Close => break,
            _ => {}
        }
    }
    exit.ok_or(russh::Error::HUP)
}

#[derive(Default)]
pub struct Tail {
    bytes: VecDeque<u8>,
    cut: bool,
}

impl Tail {
    fn push(&mut self, data: &[u8]) {
        self.bytes.extend(data);
        let excess = self.bytes.len().saturating_sub(KEPT_BYTES);
        self.bytes.drain(..excess);
        self.cut |= excess > 0;
    }

    /// Without a word that was cut, which could be half a secret.
    pub fn text(&self) -> String {
        let whole = |byte: &u8| !self.cut || byte.is_ascii_whitespace();
        let bytes: Vec<_> = self.bytes.iter().copied().skip_while(|byte| !whole(byte)).collect();
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_is_kept_and_never_half_a_word() {
        let mut tail = Tail::default();
        tail.push(b"first ");
        assert_eq!(tail.text(), "first ");
        tail.push(&[b'x'; KEPT_BYTES]);
        tail.push(b" last");
        assert_eq!(tail.text(), " last");
    }
}
