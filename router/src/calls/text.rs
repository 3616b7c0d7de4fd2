//! A request or an answer, as the text of a sealed body.

use super::Outcome;
use crate::identity::CallId;
use crate::{Agent, Body, VerifiedMessage};

const FORMAT: &str = "agora-call/1";
const MAX_LINE_LEN: usize = 80;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum CallText {
    /// The deadline is in Unix seconds.
    Request {
        id: CallId,
        deadline: i64,
        body: Vec<u8>,
    },
    Answer {
        id: CallId,
        outcome: Outcome,
    },
}

impl CallText {
    pub(super) fn encode(&self) -> Vec<u8> {
        let (line, body) = match self {
            Self::Request { id, deadline, body } => (format!("request {id} {deadline}"), &body[..]),
            Self::Answer { id, outcome: Ok(body) } => (format!("answer {id} ok"), &body[..]),
            Self::Answer { id, outcome: Err(why) } => {
                (format!("answer {id} failed"), why.as_bytes())
            }
        };
        [format!("{FORMAT} {line}\n").as_bytes(), body].concat()
    }

    /// `None` unless `message` is sealed for `agent` and is part of a call.
    pub(super) fn open(agent: &Agent, message: &VerifiedMessage) -> Option<Self> {
        let Ok(Body::Sealed(text)) = agent.open(message) else { return None };
        Self::parse(&text)
    }

    fn parse(text: &[u8]) -> Option<Self> {
        let end = text.iter().take(MAX_LINE_LEN).position(|byte| *byte == b'\n')?;
        let (line, body) = (str::from_utf8(&text[..end]).ok()?, &text[end + 1..]);
        let [FORMAT, kind, id, last] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let id = id.parse().ok()?;
        Some(match (kind, last) {
            ("request", digits) => {
                let is_plain = |second: &i64| *second >= 0 && second.to_string() == digits;
                let deadline = digits.parse().ok().filter(is_plain)?;
                Self::Request { id, deadline, body: body.to_vec() }
            }
            ("answer", "ok") => Self::Answer { id, outcome: Ok(body.to_vec()) },
            ("answer", "failed") => {
                Self::Answer { id, outcome: Err(String::from_utf8_lossy(body).into_owned()) }
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::agent;
    use crate::{MAX_CALL_BODY_LEN, MessageId};

    const ID: &str = "AAAAAAAAAAAAAAAAAAAAAA";

    #[test]
    fn each_text_has_the_documented_bytes() {
        let id = ID.parse().unwrap();
        for (text, bytes) in [
            (CallText::Request { id, deadline: 7, body: b"a\n".into() }, "request ID 7\na\n"),
            (CallText::Answer { id, outcome: Ok(Vec::new()) }, "answer ID ok\n"),
            (CallText::Answer { id, outcome: Err("no".into()) }, "answer ID failed\nno"),
        ] {
            let bytes = format!("agora-call/1 {}", bytes.replace("ID", ID)).into_bytes();
            assert_eq!(text.encode(), bytes);
            assert_eq!(CallText::parse(&bytes), Some(text));
        }
    }

    #[test]
    fn any_other_text_is_no_part_of_a_call() {
        for text in [
            "",
            "agora-call/1 request ID 7",
            "agora-call/2 request ID 7\n",
            "agora-call/1 request ID 07\n",
            "agora-call/1 request ID -7\n",
            "agora-call/1 request ID 7 \n",
            "agora-call/1 request A 7\n",
            "agora-call/1 answer ID maybe\n",
        ] {
            assert_eq!(CallText::parse(text.replace("ID", ID).as_bytes()), None, "{text:?}");
        }
    }

    #[test]
    fn the_largest_request_can_be_sealed_and_a_plain_one_does_not_count() {
        let (alice, body) = (agent(1), vec![0; MAX_CALL_BODY_LEN]);
        let text = CallText::Request { id: CallId::random(), deadline: i64::MAX, body };
        let sealed = alice.seal_message([alice.card()], MessageId::random(), &text.encode());
        let plain = alice.sign_message([alice.id()], MessageId::random(), &text.encode());
        let opened = [sealed, plain]
            .map(|message| CallText::open(&alice, &message.unwrap().verify(alice.card()).unwrap()));
        assert_eq!(opened, [Some(text), None]);
    }
}
