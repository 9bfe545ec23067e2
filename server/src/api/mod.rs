//! The table of operations, from which the routes, the OpenAPI document, the client, the MCP tools
//! and every check of a role follow.

mod arguments;
pub mod openapi;
mod reply;
mod route;
mod table;
mod withhold;

pub use self::arguments::{Arguments, MAX_PAGE, Target};
pub use self::reply::{Failure, Reply};
pub use self::route::{Effect, Route};
pub use self::table::{ROUTES, route_of};

pub const PREFIX: &str = "/api/v1";
