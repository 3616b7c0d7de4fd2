//! Finding, creating, joining and writing to rooms.

use std::fmt::Write;

use agora_core::{Digest, Topic};
use http::StatusCode;
use ruma_client_api::alias::{delete_alias, get_alias};
use ruma_client_api::membership::{
    forget_room, join_room_by_id_or_alias, joined_rooms, leave_room,
};
use ruma_client_api::message::send_message_event;
use ruma_client_api::room::create_room::v3::{Request as CreateRoom, RoomPreset};
use ruma_client_api::state::{get_state_event_for_key, send_state_event};
use ruma_common::serde::Raw;
use ruma_common::{
    OwnedRoomAliasId, OwnedRoomId, OwnedServerName, RoomAliasId, RoomId, RoomVersionId, UserId,
};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::failure::Failure;
use super::homeserver::{Homeserver, raw};

/// The one room version whose event sizes the budgets were worked out for.
pub(crate) const ROOM_VERSION: RoomVersionId = RoomVersionId::V10;

/// The alias of `topic`'s room under `domain`.
pub(crate) fn alias(topic: &Topic, domain: &str) -> String {
    let mut alias = String::from("#agora.");
    for byte in Digest::of(topic.as_str()).0 {
        let _ = write!(alias, "{byte:02x}");
    }
    alias + ":" + domain
}

impl Homeserver {
    /// The room that `alias` names, and servers to join it through.
    pub(crate) async fn resolve(
        &self,
        alias: OwnedRoomAliasId,
    ) -> Result<Option<(OwnedRoomId, Vec<OwnedServerName>)>, Failure> {
        match self.call(get_alias::v3::Request::new(alias)).await {
            Ok(found) => Ok(Some((found.room_id, found.servers))),
            Err(failure) if failure.is("M_NOT_FOUND") => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Removes an alias. As a rule, only the account that made it may.
    pub(crate) async fn delete_alias(&self, alias: &RoomAliasId) -> Result<(), Failure> {
        self.call(delete_alias::v3::Request::new(alias.to_owned())).await.map(drop)
    }

    /// Creates a room that anyone may join and send events of `kinds` to, and in which nobody, its
    /// creator included, can redact, kick, encrypt or change that. Without an alias it is private.
    pub(crate) async fn create_room(
        &self,
        alias: Option<&RoomAliasId>,
        kinds: &[&str],
    ) -> Result<OwnedRoomId, Failure> {
        const NOBODY: u8 = 101;
        const CREATOR: u8 = 100;
        // No name or description: setting one fails under these levels, after the alias is taken.
        let mut request = CreateRoom::new();
        request.room_version = Some(ROOM_VERSION);
        request.room_alias_name = alias.map(|alias| alias.alias().to_owned());
        request.preset = Some(alias.map_or(RoomPreset::PrivateChat, |_| RoomPreset::PublicChat));
        // The preset's own state, which some homeservers send after the power levels.
        let mut events = json!({
            "m.room.canonical_alias": CREATOR,
            "m.room.join_rules": CREATOR,
            "m.room.history_visibility": CREATOR,
            "m.room.guest_access": CREATOR,
        });
        for kind in kinds {
            events[kind] = json!(0);
        }
        request.power_level_content_override = alias.map(|_| {
            raw(&json!({
                "events_default": NOBODY,
                "state_default": NOBODY,
                "redact": NOBODY,
                "kick": NOBODY,
                "ban": NOBODY,
                "events": events,
            }))
        });
        Ok(self.call(request).await?.room_id)
    }

    /// Joins a room. For a member, this changes nothing.
    pub(crate) async fn join(
        &self,
        room: &RoomId,
        via: Vec<OwnedServerName>,
    ) -> Result<(), Failure> {
        let mut request = join_room_by_id_or_alias::v3::Request::new(room.to_owned().into());
        request.via = via;
        // Joining on another server means fetching and checking the room's whole state.
        let patient =
            |request: &mut reqwest::Request| *request.timeout_mut() = Some(4 * self.timeout);
        self.call_with(request, patient).await.map(drop)
    }

    pub(crate) async fn joined_rooms(&self) -> Result<Vec<String>, Failure> {
        let reply = self.call(joined_rooms::v3::Request::new()).await?;
        Ok(reply.joined_rooms.iter().map(ToString::to_string).collect())
    }

    pub(crate) async fn leave(&self, room: &RoomId) -> Result<(), Failure> {
        self.call(leave_room::v3::Request::new(room.to_owned())).await?;
        self.call(forget_room::v3::Request::new(room.to_owned())).await.map(drop)
    }

    /// The content of the room's state event of this type, if it has one.
    pub(crate) async fn state(&self, room: &RoomId, kind: &str) -> Result<Option<Value>, Failure> {
        let request =
            get_state_event_for_key::v3::Request::new(room.to_owned(), kind.into(), String::new());
        match self.call(request).await {
            Ok(found) => {
                Ok(Some(serde_json::from_str(found.event_or_content.get()).unwrap_or_default()))
            }
            Err(failure) if failure.is("M_NOT_FOUND") => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    /// Sends an event. The homeserver drops a repeat of `transaction` for about a day.
    pub(crate) async fn send(
        &self,
        room: &RoomId,
        kind: &str,
        transaction: &str,
        content: Box<RawValue>,
    ) -> Result<(), Failure> {
        let request = send_message_event::v3::Request::new_raw(
            room.to_owned(),
            transaction.into(),
            kind.into(),
            Raw::from_json(content),
        );
        self.call(request).await.map(drop)
    }

    /// Replaces the account's own membership event.
    pub(crate) async fn set_membership(
        &self,
        room: &RoomId,
        user: &UserId,
        content: &Value,
    ) -> Result<(), Failure> {
        let request = send_state_event::v3::Request::new_raw(
            room.to_owned(),
            "m.room.member".into(),
            user.to_string(),
            raw(content),
        );
        self.call(request).await.map(drop)
    }
}

impl Failure {
    /// Whether creating a room failed because someone else took the alias. Synapse says so with a
    /// bare 409 when it finds out late.
    pub(crate) fn lost_the_alias(&self) -> bool {
        self.is("M_ROOM_IN_USE") || self.has_status(StatusCode::CONFLICT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_is_the_hex_digest_of_the_topic() {
        assert_eq!(
            alias(&"abc".parse().unwrap(), "example.org"),
            "#agora.ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad:example.org"
        );
    }
}
