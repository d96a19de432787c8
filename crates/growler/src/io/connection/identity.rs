//! Merging connection options from several places, such as a config file and the command line,
//! without mixing the credentials of different identities.
//!
//! Merging key by key would go wrong in two ways. Access keys in the config file would win over a
//! profile named on the command line. And a session token in the config file would be sent with
//! access keys given on the command line.

use super::{ConnectionOptions, is_on};

/// The option names of one way to sign in. The first option says who is signing in. The others,
/// such as a secret, are valid only together with it.
type Method = &'static [&'static str];

/// The sign-in methods of each service, starting with the one that the service's client prefers.
const SERVICES: [&[Method]; 8] = [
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
    &[
        &["glue.access-key-id", "glue.secret-access-key", "glue.session-token"],
        &["glue.profile-name"],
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
    /// Removes from `self` the options that would override, or be mixed with, the credentials in
    /// `others`.
    pub(super) fn drop_identities_replaced_by(&mut self, others: &Self) {
        for methods in SERVICES {
            for (rank, method) in methods.iter().enumerate() {
                let Some(named) = others.get(method[0]).filter(|it| is_on(it)) else { continue };
                // `others` signs in with `method`. Remove from `self` every method that the client
                // prefers to `method`, since it would win over `others`.
                //
                // If `self` uses `method` with a different identity than `others`, remove `method`
                // from `self` too, since its secret belongs to that other identity. Otherwise keep
                // it, so that `others` can give the id while `self` gives the secret.
                let is_another = self.get(method[0]).is_some_and(|own| own != named);
                for key in methods[..rank + usize::from(is_another)].concat() {
                    self.0.remove(key);
                }
            }
        }
    }
}
