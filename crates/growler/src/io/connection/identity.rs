//! Merging options from several places without mixing the credentials of different identities.
//!
//! If options were merged key by key, the config file's access keys would beat a profile that is
//! named on the command line, and its session token would be sent with someone else's keys.

use super::{ConnectionOptions, is_on};

/// The keys of one way to sign in. The first key names the identity, and the others belong to it.
type Method = &'static [&'static str];

/// The methods of each service, in the order in which its client prefers them.
const SERVICES: [&[Method]; 7] = [
    &[
        &["s3.anonymous"],
        &["s3.access-key-id", "s3.secret-access-key", "s3.session-token"],
        &["aws_access_key_id", "aws_secret_access_key", "aws_session_token"],
        &["s3.profile-name"],
    ],
    &[
        &["client.access-key-id", "client.secret-access-key", "client.session-token"],
        &["client.profile-name"],
    ],
    &[&["rest.access-key-id", "rest.secret-access-key", "rest.session-token"]],
    &[&["token"], &["credential"]],
    &[&["user"], &["jdbc.user"]],
    &[
        &["gcs.oauth2.token"],
        &["gcs.no-auth"],
        &["google_bearer_token"],
        &["google_service_account"],
        &["google_service_account_key"],
        &["google_application_credentials"],
    ],
    &[
        &["adls.sas-token"],
        &["adls.account-key"],
        &["adls.auth.shared-key.account.key"],
        &["adls.token"],
        &["adls.client-id", "adls.client-secret"],
    ],
];

impl ConnectionOptions {
    /// Removes the options that would override, or be mixed with, credentials that `others` sets.
    pub(super) fn drop_identities_replaced_by(&mut self, others: &Self) {
        for methods in SERVICES {
            for (rank, method) in methods.iter().enumerate() {
                let Some(named) = others.get(method[0]).filter(|it| is_on(it)) else { continue };
                // Remove the methods that the client would prefer to the one in `others`. Remove
                // this method's own keys only if they name a different id, so that the id can come
                // from one place and its secret from another.
                let is_another = self.get(method[0]).is_some_and(|own| own != named);
                for key in methods[..rank + usize::from(is_another)].concat() {
                    self.0.remove(key);
                }
            }
        }
    }
}
