//! The HTTP API. This list of routes makes both the router and the OpenAPI document.

mod binaries;
mod blobs;
mod channels;
mod fleet;
mod guard;
mod health;
mod jobs;
mod observe;
mod releases;
mod schedules;
mod searchers;
mod slots;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, State};
use axum::middleware::from_fn_with_state;
use axum::{Extension, Router};
use serde::Deserialize;
use tunefleet_shared::wire::Role::{self, Read, Submit, Work};
use tunefleet_shared::wire::{API, Channel, ErrorBody, SlotId, Submission};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::{IntoParams, OpenApi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::observe::complaint;
use crate::Coordinator;
use crate::access::Caller;
use crate::error::{Error, Result};

const MAX_JSON_BYTES: usize = 64 << 20;

type App = State<Arc<Coordinator>>;
/// Who has sent the request.
type By = Extension<Caller>;
type Routes = OpenApiRouter<Arc<Coordinator>>;

/// The channel that a request concerns.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct InChannel {
    /// By default it is `default`.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    pub channel: Channel,
}

/// A submission can name its channel in its body, or in the query as every other request does.
fn channel_from_query(submission: &mut Submission, asked: Channel) -> Result<()> {
    let own = &mut submission.publishing.channel;
    if own.is_default() {
        *own = asked;
    } else if !asked.is_default() && asked != *own {
        return Err(Error::invalid(format!("the query names the channel `{asked}`, and the body `{own}`")));
    }
    Ok(())
}

#[derive(OpenApi)]
#[openapi(
    info(title = "tunefleet", description = "Errors have a JSON body of the type ErrorBody."),
    components(schemas(ErrorBody, SlotId))
)]
struct Document;

pub(crate) fn router(coordinator: Arc<Coordinator>) -> Router {
    // An admin may use every route.
    let open_to = |roles: &'static [Role], mut routes: Routes| {
        let needs: Vec<_> = roles
            .iter()
            .chain([&Role::Admin])
            .map(|role| SecurityRequirement::new("token", [role.to_string()]))
            .collect();
        for path in routes.get_openapi_mut().paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.head, &mut path.put, &mut path.post, &mut path.delete]
                .into_iter()
                .flatten()
            {
                operation.security = Some(needs.clone());
            }
        }
        routes.route_layer(from_fn_with_state((coordinator.clone(), roles), guard::guard))
    };
    let reading = Routes::new()
        .routes(routes!(jobs::list))
        .routes(routes!(jobs::status))
        .routes(routes!(jobs::trials))
        .routes(routes!(searchers::parameters))
        .routes(routes!(jobs::report))
        .routes(routes!(fleet::devices))
        .routes(routes!(fleet::pools))
        .routes(routes!(schedules::list))
        .routes(routes!(channels::log))
        .routes(routes!(health::openapi));
    let submitting = Routes::new()
        .routes(routes!(blobs::exists, blobs::upload))
        .routes(routes!(jobs::submit))
        .routes(routes!(jobs::name_inputs))
        .routes(routes!(jobs::cancel))
        .routes(routes!(searchers::propose))
        .routes(routes!(searchers::stop_search))
        .routes(routes!(jobs::retry))
        .routes(routes!(channels::promote))
        .routes(routes!(channels::tag))
        .routes(routes!(schedules::add))
        .routes(routes!(schedules::remove))
        .routes(routes!(schedules::pause))
        .routes(routes!(schedules::run));
    let working = Routes::new()
        .routes(routes!(blobs::download))
        .routes(routes!(binaries::fetch, binaries::share))
        .routes(routes!(slots::heartbeat))
        .routes(routes!(slots::lease))
        .routes(routes!(slots::report))
        .routes(routes!(slots::leave));
    let administering = Routes::new()
        .routes(routes!(fleet::tokens, fleet::create_token))
        .routes(routes!(fleet::revoke_token))
        .routes(routes!(fleet::release))
        .routes(routes!(fleet::drain))
        .routes(routes!(channels::undo))
        .routes(routes!(channels::remove_tag))
        .routes(routes!(releases::rollback))
        .routes(routes!(releases::end_hold))
        .routes(routes!(releases::import))
        .routes(routes!(releases::clean_up));
    let downloading = Routes::new()
        .routes(routes!(channels::list))
        .routes(routes!(releases::history))
        .routes(routes!(releases::manifest))
        .routes(routes!(releases::file))
        .routes(routes!(releases::archive));
    let versioned = open_to(&[Read, Submit], reading)
        .merge(open_to(&[Submit], submitting))
        .merge(if coordinator.public_wisdom { downloading } else { open_to(&[Read, Submit], downloading) })
        .merge(open_to(&[Work], working))
        .merge(open_to(&[Read, Submit, Work], Routes::new().routes(routes!(fleet::own_token))))
        .merge(open_to(&[], administering));

    let (router, mut document) = Routes::with_openapi(Document::openapi())
        .nest(API, versioned)
        .merge(open_to(&[Read, Submit], Routes::new().routes(routes!(health::metrics))))
        .routes(routes!(health::alive))
        .routes(routes!(health::ready))
        .split_for_parts();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    router
        .layer(Extension(Arc::new(document)))
        .layer(DefaultBodyLimit::max(MAX_JSON_BYTES))
        .layer(from_fn_with_state(coordinator.clone(), observe::observe))
        .with_state(coordinator)
}
