//! The operator's port, in the types of its answers.

use std::sync::Arc;

use agora_core::Refusal;
use agora_core::ports::TransportControl;
use agora_matrix::{
    AuditEntry, MatrixStatus, RoomAction, RoomFilter, RoomOrder, RoomReport, RoomResult,
};
use serde_json::{Value, from_value, json};

pub(crate) struct Control(pub(crate) Arc<dyn TransportControl>);

impl Control {
    pub(crate) async fn status(&self) -> MatrixStatus {
        from_value(self.0.view("status", json!({})).await.unwrap()).unwrap()
    }

    pub(crate) async fn rooms(&self, filter: &RoomFilter) -> Vec<RoomReport> {
        from_value(self.0.view("rooms", json!(filter)).await.unwrap()["rooms"].take()).unwrap()
    }

    pub(crate) async fn carriers(&self, mut query: Value) -> Vec<Value> {
        query["limit"] = json!(100);
        from_value(self.0.view("carriers", query).await.unwrap()["carriers"].take()).unwrap()
    }

    pub(crate) async fn audit_trail(&self) -> Vec<AuditEntry> {
        let mut answer = self.0.view("audit", json!({"limit": 10})).await.unwrap();
        from_value(answer["entries"].take()).unwrap()
    }

    pub(crate) async fn act(
        &self,
        action: RoomAction,
        order: RoomOrder,
    ) -> Result<Vec<RoomResult>, Refusal> {
        Ok(from_value(self.0.act(&action.to_string(), json!(order)).await?.into()).unwrap())
    }
}
