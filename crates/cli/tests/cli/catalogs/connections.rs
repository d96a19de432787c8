//! Which options are taken and whose identity signs, as a server on loopback sees it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::{Outcome, Sandbox};

const S3: &str = "scan s3://bucket/t";
const SIGV4: &str = "list --catalog URL --option rest.sigv4-enabled=true";
const AZURE: &str = "scan abfs://box@account/t --option adls.endpoint=URL";
const GCS: &str = "scan gs://bucket/t --option gcs.service.host=URL";
const KEYS: &str =
    "AWS_ACCESS_KEY_ID=variable AWS_SECRET_ACCESS_KEY=x AWS_SESSION_TOKEN=variable-token";

/// A home folder, and a server that stands for every store, catalog and source of credentials.
struct Machine {
    home: Sandbox,
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().map(Result::unwrap) {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
                log.lock().unwrap().push(request);
                let head = "HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\nconnection: close";
                let _ = write!(stream, "{head}\r\n\r\n");
            }
        });
        Self { home: Sandbox::new(), url, requests }
    }

    fn with_file(self, name: &str, text: &str) -> Self {
        self.home.write(name, text.replace("URL", &self.url));
        self
    }

    /// `variables` is like `A=1 B=2`. In both, `URL` stands for the server.
    fn run(&self, variables: &str, line: &str) -> (Outcome, Vec<String>) {
        let mut command = self.home.command(&line.replace("URL", &self.url));
        command.env_clear().env("HOME", self.home.path("")).env("AWS_REGION", "here");
        for name in [
            "AWS_ENDPOINT_URL",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT",
            "AWS_ENDPOINT_URL_STS",
            "AZURE_MSI_ENDPOINT",
            "AZURE_AUTHORITY_HOST",
        ] {
            command.env(name, &self.url);
        }
        for name in ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"] {
            command.env(name, self.url.trim_start_matches("http://"));
        }
        for (name, value) in variables.split_whitespace().filter_map(|it| it.split_once('=')) {
            command.env(name, value.replace("URL", &self.url));
        }
        let outcome = Outcome::of(line, command.output().unwrap());
        (outcome, std::mem::take(&mut self.requests.lock().unwrap()))
    }

    #[track_caller]
    fn refuses(&self, variables: &str, line: &str, parts: &[&str]) {
        let (outcome, requests) = self.run(variables, line);
        assert_eq!(requests, [""; 0], "{line}");
        assert!(!outcome.fails(parts).stderr.contains("hunter2"), "{line}");
    }

    #[track_caller]
    fn first_request(&self, variables: &str, line: &str) -> String {
        let (outcome, requests) = self.run(variables, line);
        requests.into_iter().next().unwrap_or_else(|| panic!("no request: {outcome:#?}"))
    }

    /// The id of the key that signs, and then any session token.
    #[track_caller]
    fn signer(&self, variables: &str, line: &str) -> String {
        let request = self.first_request(variables, line);
        let after = |start| request.split_once(start)?.1.split(['/', '\n']).next();
        let parts = [after("Credential="), after("x-amz-security-token: ")];
        Vec::from_iter(parts.into_iter().flatten()).join(" ")
    }
}

fn keys_of(name: &str) -> String {
    format!("aws_access_key_id = {name}\naws_secret_access_key = x\n")
}

#[test]
fn an_unknown_option_is_refused_before_any_request() {
    let machine = Machine::new().with_file(
        ".config/growler/config.toml",
        "[catalog.good]\nuri = 'URL'\n[catalog.bad]\nuri = 'URL'\ntokn = 'hunter2'",
    );
    for command in [S3, "list --catalog URL", "list --catalog good", "list --catalog sqlite:db"] {
        let line = format!("{command} --option s3.endpont=hunter2");
        machine.refuses(KEYS, &line, &["`s3.endpont`", "did you mean `s3.endpoint`"]);
    }
    assert!(!machine.home.path("db").exists());
    machine.refuses("", "list --catalog bad", &["config.toml", "did you mean `token`"]);
    for (variable, advice) in [
        ("GROWLER_CATALOG__GOOD__S3_ENDPOINT", "did you mean `s3.endpoint`"),
        ("GROWLER_CATALOG__GOOD_TOKEN", "two underscores"),
    ] {
        machine.refuses(&format!("{variable}=hunter2"), "list --catalog good", &[variable, advice]);
    }

    let variables = "GROWLER_CATALOG__BAD__NOTHING=1 GROWLER_CATALOG__GOOD__AWS_USER_AGENT=mine";
    let line =
        format!("{S3} --catalog sqlite:db --option py-io-impl=x --option s3.retry.num-retries=3");
    assert_eq!(machine.signer(KEYS, &line), "variable variable-token");
    let variables = format!("{KEYS} {variables} GROWLER_CATALOG__GOOD__URI=sqlite:db");
    assert!(machine.first_request(&variables, &format!("{S3} --catalog good")).contains("mine"));
}

#[test]
fn a_profile_that_an_option_names_beats_the_environment() {
    let machine =
        Machine::new().with_file(".aws/credentials", &format!("[prod]\n{}", keys_of("prod")));
    let web_identity = "AWS_WEB_IDENTITY_TOKEN_FILE=absent AWS_ROLE_ARN=role";
    for command in [S3, SIGV4] {
        for option in ["s3.profile-name", "client.profile-name"] {
            for variables in [KEYS, web_identity, "AWS_PROFILE=other AWS_SKIP_SIGNATURE=true"] {
                let line = format!("{command} --option {option}=prod");
                assert_eq!(machine.signer(variables, &line), "prod", "{variables} {line}");
            }
            machine.refuses(KEYS, &format!("{command} --option {option}=prud"), &["`prud`"]);
        }
        let both = format!("{KEYS} AWS_PROFILE=prod");
        assert_eq!(machine.signer(&both, command), "variable variable-token");
        machine.refuses("AWS_PROFILE=prud", command, &["no AWS profile `prud`"]);
    }
}

#[test]
fn a_profile_has_only_the_lines_under_its_own_heading() {
    let credentials =
        [("[default]", "default"), ("[prod] # live", "prod"), ("[ test ]; spare [old]", "test")];
    let credentials = credentials.map(|(heading, id)| format!("{heading}\n{}", keys_of(id)));
    let config = "[profile other]\naws_session_token = theirs\n[profile  own] # mine\n\
        AWS_ACCESS_KEY_ID = own # new\naws_secret_access_key=x\ns3 =\n  aws_access_key_id = nested\n";
    let machine = Machine::new()
        .with_file(".aws/credentials", &credentials.concat())
        .with_file(".aws/config", config);
    assert_eq!(machine.signer("", S3), "default");
    for name in ["prod", "test", "own"] {
        assert_eq!(machine.signer(&format!("AWS_PROFILE={name}"), S3), name);
    }
    let broken = format!("[default]\n{}[broken\naws_secret_access_key = hunter2", keys_of("id"));
    machine.with_file(".aws/credentials", &broken).refuses("", S3, &["credentials on line 4"]);
}

#[test]
fn a_profiles_role_is_not_swapped_for_another_identity() {
    for config in [
        format!("[default]\nrole_arn = role\nsource_profile = default\n{}", keys_of("source")),
        "[default]\nsso_session = work\nsso_account_id = 1".to_owned(),
        "[default]\ncredential_process = /absent/vault".to_owned(),
    ] {
        // Each way of signing in fails, and neither the bucket nor the machine's role is asked.
        let machine = Machine::new().with_file(".aws/config", &config);
        let (outcome, requests) = machine.run("", S3);
        outcome.fails(&["profile `default`"]);
        assert!(requests.iter().all(|it| it.contains("/sts/aws4_request")), "{requests:?}");
        assert_eq!(machine.signer(KEYS, S3), "variable variable-token");
        assert_eq!(machine.signer("", &format!("{S3} --option s3.anonymous=true")), "");
    }
    let line = format!("{S3} --option aws_role_arn=role");
    Machine::new().refuses(KEYS, &line, &["aws_web_identity_token_file"]);
}

#[test]
fn the_machines_role_is_asked_for_where_the_settings_say() {
    let machine = Machine::new();
    let elsewhere = Machine::new();
    let variable = format!("AWS_METADATA_ENDPOINT={}", elsewhere.url);
    let line = format!("{S3} --option aws_metadata_endpoint={}", elsewhere.url);
    for (variables, line) in [(&*variable, S3), ("", &line)] {
        assert_eq!(machine.run(variables, line).1, [""; 0]);
        let requests = std::mem::take(&mut *elsewhere.requests.lock().unwrap());
        assert!(requests[0].starts_with("PUT /latest/api/token"), "{requests:?}");
    }
}

#[test]
fn a_profiles_endpoint_is_used() {
    for lines in [
        "endpoint_url = URL/own",
        "endpoint_url = URL\nservices = lab\n[services lab]\ns3 =\n  endpoint_url = URL/own",
    ] {
        let config = format!("[default]\n{}{lines}", keys_of("id"));
        let machine = Machine::new().with_file(".aws/config", &config);
        // The proxy keeps the request on this machine even if the endpoint is ignored.
        let request = machine.first_request("AWS_ENDPOINT_URL= HTTPS_PROXY=URL", S3);
        assert!(request.contains(" /own/bucket/t"), "{request}");
    }
}

#[test]
fn keys_and_a_session_token_come_from_one_place() {
    let config = "[catalog.c]\nuri = 'sqlite:db'\ns3.access-key-id = 'file'\n\
        s3.secret-access-key = 'x'\ns3.session-token = 'file-token'\n\
        [catalog.half]\nuri = 'sqlite:db'\ns3.access-key-id = 'half'";
    let machine = Machine::new()
        .with_file(".config/growler/config.toml", config)
        .with_file(".aws/credentials", &format!("[prod]\n{}", keys_of("prod")));
    for (options, expected) in [
        ("--option aws_access_key_id=given --option aws_secret_access_key=x", "given"),
        ("--catalog c", "file file-token"),
        ("--catalog c --option s3.access-key-id=given --option s3.secret-access-key=x", "given"),
        ("--catalog c --option s3.profile-name=prod", "prod"),
        ("--catalog half --option s3.secret-access-key=x", "half"),
    ] {
        assert_eq!(machine.signer(KEYS, &format!("{S3} {options}")), expected, "{options}");
    }
    let variables =
        "GROWLER_CATALOG__C__S3__ACCESS_KEY_ID=set GROWLER_CATALOG__C__S3__SECRET_ACCESS_KEY=x";
    assert_eq!(machine.signer(variables, &format!("{S3} --catalog c")), "set");
    machine.refuses(KEYS, &format!("{S3} --option s3.session-token=hunter2"), &["together"]);
}

#[test]
fn a_credential_given_over_a_configured_token_is_used() {
    let machine = Machine::new()
        .with_file(".config/growler/config.toml", "[catalog.c]\nuri='URL'\ntoken='t'");
    let request = machine.first_request("", "list --catalog c --option credential=me:x");
    assert!(request.starts_with("POST /v1/oauth/tokens"), "{request}");
}

#[test]
fn azures_options_beat_its_variables() {
    let machine = Machine::new();
    let client = "adls.client-id=me --option adls.client-secret=x --option adls.tenant-id=mine";
    for variable in [
        "AZURE_STORAGE_CONNECTION_STRING=AccountName=account;SharedAccessSignature=sig=theirs",
        "AZURE_STORAGE_TOKEN=theirs",
        "AZURE_STORAGE_ACCOUNT_KEY=dGhlaXJz",
        "AZURE_SKIP_SIGNATURE=true",
    ] {
        for (option, proof) in [
            ("adls.account-key=bWluZQ==", "SharedKey account:"),
            ("adls.token=mine", "Bearer mine"),
            ("azure_storage_sas_token=sig=mine", "sig=mine"),
            (client, "POST /mine/oauth2"),
        ] {
            let request = machine.first_request(variable, &format!("{AZURE} --option {option}"));
            assert!(
                request.contains(proof) && !request.contains("theirs"),
                "{variable}: {request}"
            );
        }
    }
    machine.refuses(
        "",
        &format!("{AZURE} --option adls.client-secret=hunter2"),
        &["adls.tenant-id"],
    );
}

#[test]
fn a_connection_string_in_the_environment_serves_only_its_own_account() {
    let machine = Machine::new();
    let variables = "AZURE_STORAGE_ENDPOINT=URL/usual AZURE_STORAGE_SAS_TOKEN=sig=usual \
        AZURE_STORAGE_CONNECTION_STRING=AccountName=one;AccountKey=b25l;BlobEndpoint=URL/one";
    let request = machine.first_request(variables, "scan abfs://box@one/t");
    assert!(request.contains(" /one/box/t") && request.contains("SharedKey one:"), "{request}");
    let request = machine.first_request(variables, "scan abfs://box@two/t");
    assert!(request.contains(" /usual/box/t") && request.contains("sig=usual"), "{request}");
}

#[test]
fn googles_options_beat_its_variables() {
    let account =
        r#"{"private_key":"","private_key_id":"","client_email":"","disable_oauth":true}"#;
    let machine = Machine::new().with_file("account.json", account);
    for variable in ["GOOGLE_SKIP_SIGNATURE=true", "GOOGLE_SERVICE_ACCOUNT=absent.json"] {
        let line = format!("{GCS} --option gcs.oauth2.token=mine");
        assert!(machine.first_request(variable, &line).contains("Bearer mine"), "{variable}");
    }
    let line = format!("{GCS} --option google_service_account=account.json");
    assert!(!machine.first_request("GOOGLE_BEARER_TOKEN=theirs", &line).contains("theirs"));
    assert!(machine.first_request("GOOGLE_BEARER_TOKEN=theirs", GCS).contains("Bearer theirs"));
}
