//! Where people keep keys and logins. The sandbox hides these, and the guard denies reading them.

use std::path::PathBuf;

/// In the home directory, between semicolons. `.npmrc` and Maven's settings are left out, because
/// installs need them.
const IN_HOME: &str = "
    .ssh; .gnupg; .netrc; .password-store; .1password; .local/share/keyrings; .local/share/kwalletd;
    .pki; Library/Keychains;

    .aws; .azure; .kube; .oci; .gsutil; .boto; .s3cfg; .fly; .vault-token; .pgpass; .my.cnf;
    .docker/config.json; .terraform.d/credentials.tfrc.json; .pulumi/credentials.json; .databrickscfg;

    .git-credentials; .git-credential-cache; .cache/git/credential; .pypirc; .gem/credentials;
    .cargo/credentials; .cargo/credentials.toml; .cache/huggingface/token;

    .mozilla; .librewolf; .thunderbird; snap/firefox; snap/chromium; .var/app; Library/Cookies;
    Library/Safari; Library/Application Support/Google/Chrome; Library/Application Support/Firefox";

/// In `XDG_CONFIG_HOME`, and in `~/.config`.
const IN_CONFIG: &str = "
    gcloud; doctl; rclone; op; sops; containers/auth.json;
    gh; hub; glab-cli; tea; git/credentials;
    google-chrome; google-chrome-beta; chromium; BraveSoftware; microsoft-edge; vivaldi; opera; mozilla";

/// The variables that move one of these elsewhere.
const VARIABLES: &str = "
    GNUPGHOME; NETRC; SSH_AUTH_SOCK; AWS_SHARED_CREDENTIALS_FILE; AZURE_CONFIG_DIR; CLOUDSDK_CONFIG;
    GOOGLE_APPLICATION_CREDENTIALS; KUBECONFIG; GH_CONFIG_DIR; GLAB_CONFIG_DIR";

/// Files and directories, whether or not they exist. The agent CLIs' logins are in their footprints.
pub fn places() -> Vec<PathBuf> {
    let names = |list: &'static str| list.split(';').map(str::trim);
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let home = std::env::home_dir();
    let configs = home.iter().map(|home| home.join(".config")).chain(variable("XDG_CONFIG_HOME"));
    let in_home = home.iter().flat_map(|home| names(IN_HOME).map(|name| home.join(name)));
    let in_config = configs.flat_map(|dir| names(IN_CONFIG).map(move |name| dir.join(name)));
    in_home.chain(in_config).chain(names(VARIABLES).filter_map(variable)).collect()
}
