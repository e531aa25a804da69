//! Who may join, and what may be changed about them.

use crate::model::{Code, Event, Fault, Fleet, Invite, Meaning, Membership, Peer, PeerId, Result, Time};

pub fn meaning(fleet: &Fleet, mut change: Membership, now: Time) -> Meaning {
    let refused =
        |message: String| Fault::new(Code::PeerRefused, message, "ask the owner for a new one: `ascender peer invite`");
    let is_taken =
        |key: &str| fleet.by_key(key).map_or(Ok(()), |peer| Err(refused(format!("that key is {}'s already", peer.id))));
    let made = match &mut change {
        Membership::Invite(Invite { id, .. }) => {
            *id = fleet.last_invite.next();
            id.to_string()
        }
        Membership::Join { invite, key, .. } => {
            let flaw = fleet.invites.get(invite).map_or(Some("is unknown".into()), |invite| invite.flaw(now));
            flaw.map_or_else(|| is_taken(key), |flaw| Err(refused(format!("the ticket {flaw}"))))?;
            fleet.last_peer.next().to_string()
        }
        Membership::Void(invite) => {
            fleet.invites.get(invite).ok_or_else(|| unknown(format!("ticket {invite}")))?.id.to_string()
        }
        Membership::Rotate => "the owner's key".into(),
        Membership::Revoke(peer) => find(fleet, *peer)?.id.to_string(),
        Membership::Rekey { peer, key } => is_taken(key).and(find(fleet, *peer))?.id.to_string(),
        Membership::Drain { peer, .. } | Membership::Limit { peer, .. } => match find(fleet, *peer)? {
            Peer { id, role, .. } if role.works() => id.to_string(),
            Peer { id, role, .. } => {
                return Err(Fault::new(
                    Code::Usage,
                    format!("{id} has the role {role}, and takes no work"),
                    "name a broker or a verifier",
                ));
            }
        },
    };
    Ok((vec![Event::MembershipChanged { change }], Some(made)))
}

fn find(fleet: &Fleet, id: PeerId) -> Result<&Peer> {
    fleet.peers.get(&id).ok_or_else(|| unknown(format!("peer {id}")))
}

fn unknown(what: String) -> Fault {
    Fault::new(Code::NotFound, format!("there is no {what}"), "`ascender peer list` shows them")
}
