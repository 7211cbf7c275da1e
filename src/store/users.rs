//! People, their tokens and their memberships. Taking any of them away ends, in the same commit, what it allowed.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, Row};
use serde_json::json;

use super::columns::{Fetch, Time};
use super::idempotency::Key;
use super::paging::page;
use super::{Created, Tx, audit, publications, turns};
use crate::access::{Caller, Roles};
use crate::error::{Code, Result};
use crate::records::{Bearer, Idempotency, NewUser, Page, Paging, SessionId, TokenId, TokenInfo, User, UserId};
use crate::streams::Notice;

/// A token's use is a sign-in, for the audit log, when none has been recorded for this long.
const SIGN_IN_LASTS: SignedDuration = SignedDuration::from_hours(1);

fn read(row: &Row) -> rusqlite::Result<User> {
    Ok(User {
        id: row.get("id")?,
        name: row.get("name")?,
        role: row.get("role")?,
        created_at: row.get::<_, Time>("created_at")?.0,
    })
}

fn read_bearer(row: &Row) -> rusqlite::Result<Bearer> {
    Ok(Bearer { user: row.get("user_id")?, role: row.get("role")?, token: row.get("id")? })
}

const BEARERS: &str = "SELECT tokens.*, role FROM tokens JOIN users ON users.id = user_id";

pub fn get(connection: &Connection, id: &UserId) -> Result<User> {
    connection
        .first("SELECT * FROM users WHERE id = ?", [id], read)?
        .ok_or_else(|| Code::NotFound.because(format!("there is no user {id}")))
}

/// Oldest first.
pub fn list(connection: &Connection, paging: Paging) -> Result<Page<User>> {
    page(
        connection,
        "SELECT * FROM users WHERE ordinal > ? ORDER BY ordinal",
        [paging.after.unwrap_or(0)],
        paging,
        read,
    )
}

pub fn create(
    tx: &mut Tx,
    NewUser { name, role }: &NewUser,
    request: Option<&Idempotency>,
    by: &UserId,
) -> Result<Created<User>> {
    let key = Key { caller: by, target: "users", request };
    if let Some(id) = key.spent_on(tx)? {
        return get(tx, &id).map(Created::Earlier);
    }
    if name.trim() != name || !(1..=100).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(
            Code::InvalidRequest.because("`name` is 1 to 100 characters on one line, with no space at either end")
        );
    }
    let id = UserId::generate();
    let sql = "INSERT INTO users (id, name, role, created_at) VALUES (?, ?, ?, ?) ON CONFLICT (name) DO NOTHING";
    if name.eq_ignore_ascii_case("owner") || tx.run(sql, (&id, name, role, Time(tx.now)))? == 0 {
        return Err(Code::NameTaken.because(format!("there is already a user {name:?}")));
    }
    key.spend(tx, &id, None)?;
    audit::record(tx, by, "user.created", &json!({ "userId": id, "name": name, "role": role }))?;
    get(tx, &id).map(Created::Now)
}

pub fn set_role(tx: &mut Tx, id: &UserId, role: &str, by: &UserId) -> Result<User> {
    if get(tx, id)?.role != role {
        tx.run("UPDATE users SET role = ? WHERE id = ?", (role, id))?;
        cut_off(tx, id, None)?;
        audit::record(tx, by, "user.role_changed", &json!({ "userId": id, "role": role }))?;
    }
    get(tx, id)
}

/// Their sessions stay.
pub fn remove(tx: &mut Tx, id: &UserId, by: &UserId) -> Result<()> {
    audit::record(tx, by, "user.removed", &json!({ "userId": id, "name": get(tx, id)?.name }))?;
    cut_off(tx, id, None)?;
    tx.run("DELETE FROM uncredited WHERE user_id = ?", [id])?;
    tx.run("DELETE FROM users WHERE id = ?", [id]).map(drop)
}

pub fn add_token(
    tx: &mut Tx,
    user: &UserId,
    digest: &str,
    request: Option<&Idempotency>,
    by: &UserId,
) -> Result<Created<TokenId>> {
    let key = Key { caller: by, target: &format!("users/{user}/tokens"), request };
    if let Some(id) = key.spent_on(tx)? {
        return Ok(Created::Earlier(id));
    }
    let id = TokenId::generate();
    key.spend(tx, &id, None)?;
    tx.run(
        "INSERT INTO tokens (id, user_id, digest, created_at) VALUES (?, ?, ?, ?)",
        (&id, get(tx, user)?.id, digest, Time(tx.now)),
    )?;
    audit::record(tx, by, "token.issued", &json!({ "userId": user, "tokenId": id })).map(|()| Created::Now(id))
}

pub fn tokens(connection: &Connection, user: &UserId, paging: Paging) -> Result<Page<TokenInfo>> {
    let sql = "SELECT * FROM tokens WHERE user_id = ? AND ordinal > ? ORDER BY ordinal";
    page(connection, sql, (get(connection, user)?.id, paging.after.unwrap_or(0)), paging, |row| {
        let signed_in_at = row.get::<_, Option<Time>>("signed_in_at")?.map(|time| time.0);
        Ok(TokenInfo { id: row.get("id")?, created_at: row.get::<_, Time>("created_at")?.0, signed_in_at })
    })
}

pub fn revoke_token(tx: &mut Tx, user: &UserId, token: &TokenId, by: &UserId) -> Result<()> {
    cut_off(tx, user, Some(token))?;
    if tx.run("DELETE FROM tokens WHERE id = ? AND user_id = ?", (token, user))? == 0 {
        return Err(Code::NotFound.because(format!("this user has no token {token}")));
    }
    if !tx.value::<bool>("SELECT EXISTS (SELECT 1 FROM tokens WHERE user_id = ?)", [user])? {
        cut_off(tx, user, Some(&TokenId::relayed(user)))?;
    }
    audit::record(tx, by, "token.revoked", &json!({ "userId": user, "tokenId": token }))
}

/// For a role that has lost a right: what its people began with that right ends, as when they are given another.
pub fn cut_off_role(tx: &mut Tx, role: &str) -> Result<()> {
    let people = tx.all("SELECT id FROM users WHERE role = ?", [role], |row| row.get::<_, UserId>(0))?;
    people.iter().try_for_each(|person| cut_off(tx, person, None))
}

/// Closes the streams, stops the commands, aborts the turns and cancels the publications, of one of a person's tokens or of them all.
fn cut_off(tx: &mut Tx, user: &UserId, token: Option<&TokenId>) -> Result<()> {
    // First, so that they carry nothing of what follows.
    close_streams(tx, user, token)?;
    let ids = match token {
        Some(token) => vec![token.to_string()],
        None => {
            let sql = "SELECT id FROM tokens WHERE user_id = ? UNION ALL SELECT ?";
            tx.all(sql, (user, TokenId::relayed(user)), |row| row.get(0))?
        }
    };
    tx.announce(Notice::RightsChanged(ids));
    let sql = "SELECT session_id, id FROM turns INDEXED BY turns_open
               WHERE NOT mirrored AND finished_at IS NULL AND sender = ?1 AND (?2 IS NULL OR token_id = ?2)";
    for (session, turn) in tx.all(sql, (user, token), |row| row.try_into())? {
        turns::abort(tx, &session, Some(&turn))?;
    }
    publications::cut_off(tx, user, token)
}

fn close_streams(tx: &mut Tx, user: &UserId, token: Option<&TokenId>) -> Result<()> {
    let sql = "WITH theirs AS (SELECT * FROM tokens WHERE user_id = ?1 AND (?2 IS NULL OR id = ?2))
               SELECT digest FROM theirs UNION ALL SELECT digest FROM console_passes WHERE token_id IN (SELECT id FROM theirs)";
    let digests = tx.all(sql, (user, token), |row| row.get(0))?;
    tx.announce(Notice::RightsChanged(digests));
    Ok(())
}

pub fn is_sign_in(last: Option<Timestamp>) -> bool {
    last.is_none_or(|last| last + SIGN_IN_LASTS < Timestamp::now())
}

/// Whose token has this digest, and whether using it now is a new sign-in.
pub fn authenticate(connection: &Connection, digest: &str) -> Result<Option<(Bearer, bool)>> {
    connection.first(&format!("{BEARERS} WHERE digest = ?"), [digest], |row| {
        let last = row.get::<_, Option<Time>>("signed_in_at")?;
        Ok((read_bearer(row)?, is_sign_in(last.map(|time| time.0))))
    })
}

pub fn record_sign_in(tx: &mut Tx, Bearer { user, token, .. }: &Bearer) -> Result<()> {
    let sql = "UPDATE tokens SET signed_in_at = ? WHERE id = ? AND coalesce(signed_in_at, 0) < ?";
    if tx.run(sql, (Time(tx.now), token, Time(tx.now - SIGN_IN_LASTS)))? > 0 {
        audit::record(tx, user, "signed_in", &json!({ "tokenId": token }))?;
    }
    Ok(())
}

pub fn bearer(connection: &Connection, token: &TokenId) -> Result<Bearer> {
    let owner = Caller::owner();
    let bearer = match token.relayed_for() {
        None => connection.first(&format!("{BEARERS} WHERE tokens.id = ?"), [token], read_bearer)?,
        Some(user) if user == owner.id => Some(Bearer { user, role: owner.role, token: token.clone() }),
        // A webhook acts only for someone who could still sign in.
        Some(user) => connection.first(&format!("{BEARERS} WHERE user_id = ?"), [user], read_bearer)?,
    };
    let bearer = bearer.map(|bearer| Bearer { token: token.clone(), ..bearer });
    bearer.ok_or_else(|| Code::Unauthorized.because("the sender's token has been revoked"))
}

/// Whoever holds the token, with the rights that they have now. With no token it is the owner.
pub fn caller(connection: &Connection, token: Option<&TokenId>, roles: &Roles) -> Result<Caller> {
    token.map_or(Ok(Caller::owner()), |token| bearer(connection, token).map(|bearer| Caller::bearing(bearer, roles)))
}

pub fn members(connection: &Connection, session: &SessionId, paging: Paging) -> Result<Page<User>> {
    let sql =
        "SELECT users.* FROM members JOIN users ON id = user_id WHERE session_id = ? AND ordinal > ? ORDER BY ordinal";
    page(connection, sql, (session, paging.after.unwrap_or(0)), paging, read)
}

pub fn add_member(tx: &mut Tx, session: &SessionId, user: &UserId, by: &UserId) -> Result<()> {
    if tx.run("INSERT OR IGNORE INTO members (session_id, user_id) VALUES (?, ?)", (session, get(tx, user)?.id))? > 0 {
        audit::record(tx, by, "member.added", &json!({ "sessionId": session, "userId": user }))?;
    }
    Ok(())
}

pub fn remove_member(tx: &mut Tx, session: &SessionId, user: &UserId, by: &UserId) -> Result<()> {
    if tx.run("DELETE FROM members WHERE session_id = ? AND user_id = ?", (session, user))? > 0 {
        close_streams(tx, user, None)?;
        audit::record(tx, by, "member.removed", &json!({ "sessionId": session, "userId": user }))?;
    }
    Ok(())
}
