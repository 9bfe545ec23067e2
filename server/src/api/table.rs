use std::sync::LazyLock;

use geass_app::Role::{Admin, Viewer};
use geass_app::access::{self, devices, tokens};
use geass_app::{Operation, connections, drivers, nodes, offers, overview, pools};

use super::route::Route;

#[rustfmt::skip]
pub static ROUTES: LazyLock<Vec<Route>> = LazyLock::new(|| vec![
    Route::public::<devices::Start>("device_start", "POST /device/code"),
    Route::public::<devices::Collect>("device_collect", "POST /device/token"),
    Route::change::<devices::Approve>("device_approve", "POST /device/approval"),
    Route::read::<access::Identify>("identity_show", "GET /identity", Viewer),
    Route::change::<tokens::RevokeOwn>("identity_revoke", "DELETE /identity").destructive().for_every_role(),
    Route::list::<tokens::List, _>("tokens_list", "GET /tokens", Admin, Some(|it| &it.id)),
    Route::change::<tokens::Create>("tokens_create", "POST /tokens"),
    Route::change::<tokens::Revoke>("tokens_revoke", "DELETE /tokens/{id}").destructive(),

    Route::read::<overview::Show>("overview_show", "GET /overview", Viewer),
    Route::list::<nodes::ListUsage, _>("usage_list", "GET /usage", Viewer, Some(|it| &it.name)),
    Route::read::<pools::plan::NextStep>("plan_show", "GET /plan", Viewer),
    Route::read::<pools::Spending>("spending_show", "GET /spending", Viewer),
    Route::change::<pools::SetCap>("spending_cap", "PUT /spending/cap"),
    Route::list::<drivers::ListUsable, _>("drivers_list", "GET /drivers", Viewer, Some(|it| &it.id)),

    Route::list::<connections::List, _>("connections_list", "GET /connections", Viewer, Some(|it| &it.name)),
    Route::change::<connections::Add>("connections_add", "POST /connections"),
    Route::read::<connections::Show>("connections_show", "GET /connections/{name}", Viewer),
    Route::change::<connections::Update>("connections_update", "PATCH /connections/{name}").destructive(),
    Route::change::<connections::Remove>("connections_remove", "DELETE /connections/{name}").destructive(),
    Route::change::<connections::Verify>("connections_verify", "POST /connections/{name}/verify"),
    Route::change::<connections::Approve>("connections_approve", "POST /connections/{name}/approve").destructive(),
    Route::change::<connections::Confirm>("connections_confirm", "POST /connections/{name}/confirm").destructive(),
    Route::list::<offers::ListSizes, _>("sizes_list", "GET /connections/{connection}/sizes", Admin, None),
    Route::list::<offers::ListRegions, _>("regions_list", "GET /connections/{connection}/regions", Admin, None),
    Route::list::<offers::ListImages, _>("images_list", "GET /connections/{connection}/images", Admin, None),
    Route::list::<offers::ListAll, _>("offers_list", "GET /offers", Admin, None),

    Route::list::<pools::List, _>("pools_list", "GET /pools", Viewer, Some(|it| &it.name)),
    Route::change::<pools::Create>("pools_create", "POST /pools"),
    Route::read::<pools::Show>("pools_show", "GET /pools/{name}", Viewer),
    Route::change::<pools::Update>("pools_update", "PATCH /pools/{name}").destructive(),
    Route::change::<pools::Delete>("pools_delete", "DELETE /pools/{name}").destructive(),
    Route::change::<pools::Roll>("pools_roll", "POST /pools/{name}/roll").destructive(),
    Route::change::<pools::Resume>("pools_resume", "POST /pools/{name}/resume"),

    Route::list::<nodes::List, _>("nodes_list", "GET /nodes", Viewer, Some(|it| &it.name)),
    Route::change::<nodes::Add>("nodes_add", "POST /nodes"),
    Route::read::<nodes::Show>("nodes_show", "GET /nodes/{name}", Viewer),
    Route::change::<nodes::Tag>("nodes_tag", "PATCH /nodes/{name}").destructive(),
    Route::change::<nodes::Remove>("nodes_remove", "DELETE /nodes/{name}").destructive(),
    Route::change::<nodes::Approve>("nodes_approve", "POST /nodes/{name}/approve"),
    Route::change::<nodes::Retry>("nodes_retry", "POST /nodes/{name}/retry"),
]);

pub fn route_of<O: Operation>() -> Option<&'static Route> {
    ROUTES.iter().find(|route| route.is::<O>())
}
