//! `tunefleet token`.

use tunefleet_shared::wire::{NewToken, TokenId, TokenInfo, TokenLimits};

use crate::args::{Token, TokenAction};
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(args: Token, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    match args.action {
        TokenAction::Create { name, role, channels, max_priority, expires } => {
            let limits = TokenLimits { channels, max_priority, expires };
            let created = client
                .create_token(&NewToken { name: name.unwrap_or_else(|| role.to_string()), role, limits })
                .await?;
            output.print(&created, || created.token.clone());
        }
        TokenAction::List => {
            let tokens = client.tokens().await?;
            let row = |token: &TokenInfo| {
                let state = match (token.revoked, token.expired) {
                    (true, _) => "revoked",
                    (false, true) => "expired",
                    (false, false) => "active",
                };
                [
                    token.id.to_string(),
                    token.name.clone(),
                    token.role.to_string(),
                    token.created.clone(),
                    state.into(),
                    describe(&token.limits),
                ]
            };
            output.print(&tokens, || {
                view::table(["id", "name", "role", "created", "state", "limits"], tokens.iter().map(row))
            });
        }
        TokenAction::Revoke { id } => {
            client.revoke_token(TokenId(id)).await?;
            output.print(&serde_json::json!({ "revoked": id }), || format!("token {id} is revoked"));
        }
    }
    Ok(())
}

fn describe(TokenLimits { channels, max_priority, expires }: &TokenLimits) -> String {
    let mut parts = Vec::new();
    parts.extend((!channels.is_empty()).then(|| format!("channels {}", channels.join(" "))));
    parts.extend(max_priority.map(|highest| format!("priority up to {highest}")));
    parts.extend(expires.as_ref().map(|moment| format!("until {moment}")));
    parts.join(", ")
}
