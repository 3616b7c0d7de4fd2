//! The operator's side of a transport.

use async_trait::async_trait;
use serde_json::Value;

use crate::Refusal;

/// What an operator can see of a transport, and do about it. The names and the JSON are the
/// transport's own.
#[async_trait]
pub trait TransportControl: Send + Sync + 'static {
    /// The part of its state that is called `name`, narrowed by the object `parameters`.
    async fn view(&self, name: &str, parameters: Value) -> Result<Value, Refusal>;

    /// Carries out `order`. There is an object for each thing that it names, which has an `error`
    /// and a `message` if that thing was left as it was.
    async fn act(&self, action: &str, order: Value) -> Result<Vec<Value>, Refusal>;
}
