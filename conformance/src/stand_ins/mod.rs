//! Puts real replies in the place of the simulation's.

mod patch;

use std::collections::BTreeSet;

use geass_host::transport::Response;

use crate::message::Message;
use crate::message::calls::Calls;

pub(crate) struct StandIn {
    /// Where it is recorded.
    pub place: String,
    /// The manifest's call that it answers.
    pub call: String,
    pub reply: Response,
    /// How many requests of that call the simulation still answers first.
    pub after: usize,
    pub served: bool,
    pub patched: bool,
}

pub(crate) struct StandIns {
    calls: Calls,
    patch: Vec<String>,
    pub(crate) replies: Vec<StandIn>,
    pub(crate) patches_used: BTreeSet<String>,
    /// What the driver sent after the first real reply.
    pub(crate) sent: Vec<String>,
}

impl StandIns {
    pub(crate) fn new(calls: Calls, patch: Vec<String>, replies: Vec<StandIn>) -> Self {
        Self { calls, patch, replies, patches_used: BTreeSet::new(), sent: Vec::new() }
    }

    /// The number of the real reply that answers this request, if one does, and whether the
    /// simulation is to act on the request too. It is not where the real cloud refused a write.
    pub(crate) fn claim(&mut self, request: &Message) -> Option<(usize, bool)> {
        if self.replies.iter().any(|it| it.served) {
            let body = String::from_utf8_lossy(&request.body);
            self.sent.push(format!("{} {} {body}", request.method, request.url));
        }
        let call = self.calls.sent(request);
        let waiting = self.replies.iter().position(|it| it.call == call && !it.served);
        // The host tries again after these, and the driver sees only the last answer.
        let lasting =
            |it: &StandIn| it.call == call && matches!(it.reply.status, 401 | 429 | 500..);
        let number = waiting.or_else(|| self.replies.iter().position(lasting))?;
        let stand_in = self.replies.get_mut(number)?;
        if let Some(fewer) = stand_in.after.checked_sub(1) {
            stand_in.after = fewer;
            return None;
        }
        stand_in.served = true;
        Some((number, stand_in.reply.status < 400))
    }

    /// That real reply, with the case's patches taken from the simulation's own.
    pub(crate) fn serve(&mut self, number: usize, own: Option<&Response>) -> Option<Response> {
        let stand_in = self.replies.get_mut(number)?;
        let mut reply = stand_in.reply.clone();
        for place in &self.patch {
            if own.is_some_and(|own| patch::apply(place, own, &mut reply)) {
                stand_in.patched = true;
                self.patches_used.insert(place.clone());
            }
        }
        Some(reply)
    }
}
