//! Trying a homeserver the way a relay will use it, and saying how to mend what fails.

use std::time::Duration;

use ruma_common::{OwnedRoomAliasId, RoomId, ServerName, UserId};

use crate::backoff::PATIENT;
use crate::client::{Failure, Homeserver, ROOM_VERSION, alias};
use crate::config::Config;

/// More than the burst of ten that Synapse allows by default.
const PROBES: u32 = 14;
const PROBE_TYPE: &str = "org.orbiplex.agora.check";
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// One thing that [`check`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// What was observed.
    pub observed: String,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// As it should be.
    Fine,
    /// Right for some deployments only.
    Doubtful,
    /// Replication will fail or crawl.
    Wrong,
}

impl Finding {
    fn fine(observed: String) -> Self {
        Self { severity: Severity::Fine, observed, fix: None }
    }

    fn wrong(observed: impl std::fmt::Display, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Wrong, observed: observed.to_string(), fix: Some(fix.into()) }
    }
}

/// Tries the token, the domains and the account's rate limit. For the last, it makes a private
/// room, sends a few empty events to it, and leaves it.
pub async fn check(homeserver: &Homeserver, config: &Config) -> Vec<Finding> {
    let user = match homeserver.whoami().await {
        Ok(user) => user,
        Err(failure) => return vec![no_account(&failure)],
    };
    let mut findings = vec![Finding::fine(format!("the token belongs to {user}"))];
    findings.push(own_domain(homeserver, config, &user).await);
    for peer in &config.peer_domains {
        findings.push(match reach(homeserver, peer).await {
            Ok(()) => Finding::fine(format!("the homeserver reaches the peer domain {peer}")),
            Err(cause) => Finding::wrong(
                format!("the homeserver cannot look up aliases on {peer}: {cause}"),
                "correct peer_relay_domains, or the federation between the two servers",
            ),
        });
    }
    match homeserver.create_room(None, &[]).await {
        Ok(room) => {
            findings.push(sending(homeserver, &room, &user).await);
            findings.push(predecessors(homeserver, &room).await);
            findings.extend(leave(homeserver, &room).await);
        }
        Err(failure @ Failure::Throttled(_)) => findings.push(rate_limited(&failure, &user)),
        Err(failure) => findings.push(Finding::wrong(
            format!("creating a room of version {ROOM_VERSION} fails: {failure}"),
            "let this account create rooms, on a homeserver that has that room version",
        )),
    }
    findings
}

fn no_account(failure: &Failure) -> Finding {
    match failure {
        Failure::Unauthorized(code) => Finding::wrong(
            format!("the homeserver refuses the access token ({code})"),
            "it is mistyped, logged out, expired or another server's; run `agora matrix login`",
        ),
        Failure::Unreachable(_) => Finding::wrong(
            failure,
            "check matrix_homeserver_url and that the homeserver runs; \
             name a private CA in matrix_ca_file",
        ),
        _ => Finding::wrong(
            failure,
            "set matrix_homeserver_url to the address that serves /_matrix/client",
        ),
    }
}

async fn own_domain(homeserver: &Homeserver, config: &Config, user: &UserId) -> Finding {
    let (domain, home) = (&config.domain, user.server_name());
    if home == domain {
        return Finding::fine(format!("the account can create rooms under relay_domain {domain}"));
    }
    let own = format!("to create rooms here, set relay_domain = \"{home}\"");
    match reach(homeserver, domain).await {
        Ok(()) => Finding {
            severity: Severity::Doubtful,
            observed: format!(
                "relay_domain is {domain}, but the account is on {home}: it can join rooms there, \
                 and cannot create them"
            ),
            fix: Some(format!("list each topic in canonical_topics of a relay on {domain}; {own}")),
        },
        Err(cause) => Finding::wrong(
            format!(
                "relay_domain is {domain}, but the account is on {home}, which cannot look up \
                 aliases there: {cause}"
            ),
            format!("{own}; to use the rooms of {domain}, make the two servers federate"),
        ),
    }
}

/// Whether `domain` answers a look-up. That it knows no such alias is an answer.
async fn reach(homeserver: &Homeserver, domain: &ServerName) -> Result<(), String> {
    let topic = PROBE_TYPE.parse().expect("an event type is a topic key");
    let alias = OwnedRoomAliasId::try_from(alias(&topic, domain.as_str()));
    let found = homeserver.resolve(alias.map_err(|error| error.to_string())?).await;
    found.map(drop).map_err(|failure| failure.to_string())
}

async fn sending(homeserver: &Homeserver, room: &RoomId, user: &UserId) -> Finding {
    for number in 0..PROBES {
        let content = serde_json::value::RawValue::from_string("{}".to_owned()).expect("JSON");
        let transaction = format!("{room}.{number}");
        match homeserver.send(room, PROBE_TYPE, &transaction, content).await {
            Ok(()) => {}
            Err(failure @ Failure::Throttled(_)) => return rate_limited(&failure, user),
            Err(failure) => {
                let observed = format!("sending an event fails: {failure}");
                return Finding::wrong(observed, "look for the cause in the homeserver's log");
            }
        }
    }
    Finding::fine(format!("{PROBES} events in a row met no rate limit"))
}

fn rate_limited(failure: &Failure, user: &UserId) -> Finding {
    Finding::wrong(
        format!(
            "{failure}. By default Synapse allows one message in five seconds, and one new room a \
             minute: nothing is lost, but records queue up"
        ),
        format!(
            "as a Synapse admin, POST {{\"messages_per_second\":0,\"burst_count\":0}} to \
             /_synapse/admin/v1/users/{user}/override_ratelimit"
        ),
    )
}

async fn predecessors(homeserver: &Homeserver, room: &RoomId) -> Finding {
    match homeserver.history(room, None, None, 1).await {
        Ok(page) if page.events.iter().any(|event| event.prev_events.is_some()) => {
            Finding::fine("history names each event's predecessors, so gaps show".to_owned())
        }
        Ok(_) => Finding::wrong(
            "history comes without prev_events, so a relay cannot tell when records are missing",
            "use a homeserver that honours event_format in a /messages filter, as Synapse does",
        ),
        Err(failure) => Finding::wrong(failure, "look for the cause in the homeserver's log"),
    }
}

/// Leaving counts against the limit that the probes may just have used up.
async fn leave(homeserver: &Homeserver, room: &RoomId) -> Option<Finding> {
    let mut failure = homeserver.leave(room).await.err()?;
    if matches!(failure, Failure::Throttled(_)) {
        tokio::time::sleep(failure.pause(PATIENT, 0).min(LONGEST_WAIT)).await;
        failure = homeserver.leave(room).await.err()?;
    }
    Some(Finding {
        severity: Severity::Doubtful,
        observed: format!("the account stays in the private test room {room}: {failure}"),
        fix: None,
    })
}
