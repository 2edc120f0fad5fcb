//! A URL as libpq reads it, with what its variables and its password file add. No error quotes any of a password.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

/// Each parameter, the variable that stands in for it, and its default.
type Parameter = (&'static str, Option<&'static str>, Option<&'static str>);

const READ_HERE: [Parameter; 8] = [
    ("host", Some("PGHOST"), Some("/var/run/postgresql")),
    ("port", Some("PGPORT"), Some("5432")),
    ("password", Some("PGPASSWORD"), None),
    ("passfile", Some("PGPASSFILE"), None),
    ("sslmode", Some("PGSSLMODE"), None),
    ("sslrootcert", Some("PGSSLROOTCERT"), None),
    ("sslcert", Some("PGSSLCERT"), None),
    ("sslkey", Some("PGSSLKEY"), None),
];

/// With these defaults, a host that has vanished is given up within about a minute.
const PASSED_ON: [Parameter; 11] = [
    ("user", Some("PGUSER"), None),
    ("dbname", Some("PGDATABASE"), None),
    ("options", Some("PGOPTIONS"), None),
    ("application_name", Some("PGAPPNAME"), Some("sledger")),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), None),
    ("channel_binding", Some("PGCHANNELBINDING"), None),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Some("10")),
    ("keepalives", None, None),
    ("keepalives_idle", None, Some("30")),
    ("keepalives_interval", None, Some("10")),
    ("tcp_user_timeout", None, Some("60000")),
];

const ESCAPES: &str = "in a name or a password, write @ as %40, / as %2F, ? as %3F and & as %26";

pub struct Host {
    /// Or the folder of a socket.
    pub name: String,
    pub port: u16,
}

impl Host {
    pub fn is_socket(&self) -> bool {
        self.name.starts_with('/')
    }

    pub fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    }
}

pub struct Url {
    /// As it was given, without its password.
    pub shown: String,
    pub hosts: Vec<Host>,
    /// See `Address::path`.
    pub path: PathBuf,
    parameters: BTreeMap<String, String>,
}

fn decoded(text: &str) -> Result<String, String> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| "it is not UTF-8")?.into_owned())
}

/// What the URL itself says, and the URL without its password.
fn given(text: &str) -> Result<(Vec<(String, String)>, String), String> {
    let (place, query) = text.split_once('?').unwrap_or((text, ""));
    let (authority, database) = place.split_once('/').unwrap_or((place, ""));
    // Then what looks like the host may be part of a password.
    if database.contains('@') || query.contains('@') {
        return Err(ESCAPES.to_owned());
    }
    let (credentials, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (names, ports): (Vec<_>, Vec<_>) = hosts
        .split(',')
        .map(|host| host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, "")))
        .map(|(name, port)| (name.trim_matches(['[', ']']), port))
        .unzip();
    let (names, ports) = (names.join(","), ports.join(","));
    let mut pairs =
        vec![("user", user), ("password", password), ("host", &names), ("port", &ports), ("dbname", database)];
    let (mut kept, mut is_after_password) = (Vec::new(), false);
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        if !READ_HERE.iter().chain(&PASSED_ON).any(|(known, ..)| *known == name) {
            let unknown = if is_after_password { "a parameter after the password" } else { name };
            return Err(format!("{unknown} is not one of the parameters that sledger takes; {ESCAPES}"));
        }
        is_after_password |= name == "password";
        kept.extend((name != "password").then_some(pair));
        pairs.push((name, value));
    }
    let (at, mark) = (if user.is_empty() { "" } else { "@" }, if kept.is_empty() { "" } else { "?" });
    let shown = format!("postgres://{user}{at}{hosts}/{database}{mark}{}", kept.join("&"));
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    Ok((pairs.map(|(name, value)| Ok((name.to_owned(), decoded(value)?))).collect::<Result<_, String>>()?, shown))
}

fn hosts(names: &str, ports: &str) -> Result<Vec<Host>, String> {
    let port = |port: &str| if port.is_empty() { Ok(5432) } else { port.parse() };
    let ports: Vec<u16> = ports.split(',').map(port).collect::<Result<_, _>>().map_err(|_| "a port is no number")?;
    if ![1, names.split(',').count()].contains(&ports.len()) {
        return Err("it needs one port, or one for each host".to_owned());
    }
    Ok(names
        .split(',')
        .zip(ports.into_iter().cycle())
        .map(|(name, port)| Host { name: name.to_owned(), port })
        .collect())
}

/// Of a line of the password file, in which a backslash escapes.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut letters) = (Vec::new(), String::new(), line.chars());
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(letters.next()),
            _ => field.push(letter),
        }
    }
    fields.push(field);
    fields
}

impl Url {
    /// From what follows `postgres://`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let default = |(name, variable, default): &Parameter| {
            let set = variable.and_then(|variable| std::env::var(variable).ok()).filter(|value| !value.is_empty());
            Some(((*name).to_owned(), set.or(default.map(str::to_owned))?))
        };
        let (given, shown) = given(text)?;
        let mut parameters: BTreeMap<_, _> = READ_HERE.iter().chain(&PASSED_ON).filter_map(default).collect();
        parameters.extend(given);
        let own_name = || uzers::get_effective_username().unwrap_or_default().to_string_lossy().into_owned();
        let user = parameters.entry("user".to_owned()).or_insert_with(own_name).clone();
        let database = parameters.entry("dbname".to_owned()).or_insert(user).clone();
        let hosts = hosts(&parameters["host"], &parameters["port"])?;
        // FNV-1a, which no release changes: spooled jobs must be found again. A socket's path has to be short.
        let place = format!("{}:{}/{database}", parameters["host"], parameters["port"]);
        let hash = place.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
        let path = dirs::data_dir().unwrap_or("/var/lib".into()).join(format!("sledger/postgres-{hash:08x}"));
        Ok(Self { shown, hosts, path, parameters })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// The file that a parameter names, or else the one in the home folder if it is there.
    pub fn file(&self, name: &str, at_home: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(at_home)).filter(|file| file.exists()))
    }

    /// It is read for each connection, so that a password can be changed under a running server.
    fn password_on_file(&self, host: &Host) -> Option<String> {
        let file = self.file("passfile", ".pgpass")?;
        // As libpq does, pass over one that others can read.
        file.metadata().ok().filter(|file| file.mode() & 0o077 == 0)?;
        let wanted = [&*host.name, &host.port.to_string(), self.get("dbname")?, self.get("user")?].map(str::to_owned);
        let fits = |(place, field): (usize, &String)| {
            field == "*" || *field == wanted[place] || (place == 0 && host.is_socket() && field == "localhost")
        };
        let text = std::fs::read_to_string(file).ok()?;
        let mut lines = text.lines().map(fields).filter(|fields| fields.len() > wanted.len());
        lines.find(|fields| fields[..wanted.len()].iter().enumerate().all(fits))?.into_iter().nth(wanted.len())
    }

    /// All but TLS.
    pub fn config(&self, host: &Host) -> Result<Config, String> {
        let quoted = |(name, ..): &Parameter| {
            Some(format!("{name}='{}' ", self.get(name)?.replace('\\', "\\\\").replace('\'', "\\'")))
        };
        let parsed = PASSED_ON.iter().filter_map(quoted).collect::<String>().parse();
        let mut config: Config = parsed.map_err(|error| crate::Error::from(error).to_string())?;
        config.host(&host.name).port(host.port);
        if let Some(password) = self.get("password").map(str::to_owned).or_else(|| self.password_on_file(host)) {
            config.password(password);
        }
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_hosts_and_its_password_and_shows_only_the_hosts() {
        let url = Url::parse("ann:se@cr%2Fet@[::1]:7,db,%2Frun:9/my%20jobs?sslmode=require").unwrap();
        let hosts: Vec<_> = url.hosts.iter().map(|host| (&*host.name, host.port, host.is_loopback())).collect();
        assert_eq!(hosts, [("::1", 7, true), ("db", 5432, false), ("/run", 9, false)]);
        let config = url.config(&url.hosts[1]).unwrap();
        assert_eq!((config.get_password(), config.get_dbname()), (Some(&b"se@cr/et"[..]), Some("my jobs")));
        assert_eq!(url.shown, "postgres://ann@[::1]:7,db,%2Frun:9/my%20jobs?sslmode=require");
        assert_eq!(Url::parse("db/jobs?password=secret&user=ann").unwrap().shown, "postgres://db/jobs?user=ann");
    }

    #[test]
    fn no_error_quotes_a_password() {
        for text in [
            "ann:12/secret@db/jobs",
            "ann:12?secret@db/jobs",
            "ann:secret/jobs",
            "db/jobs?password=a&secret",
            "db/jobs?password=a@secret",
            "db/jobs?sslpassword=secret",
            "ann:secret%ff@db/jobs",
        ] {
            assert!(!Url::parse(text).err().expect(text).contains("secret"), "{text}");
        }
    }

    #[test]
    fn the_first_line_of_the_password_file_that_fits_counts() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "db:5432:other:ann:no\ndb:*:*:bob:no\n*:5432:jobs:ann:a\\:b\\\\\n*:*:*:*:no\n").unwrap();
        let url = Url::parse(&format!("ann@db:5432/jobs?passfile={}", file.path().display())).unwrap();
        assert_eq!(url.password_on_file(&url.hosts[0]).as_deref(), Some("a:b\\"));
        std::fs::set_permissions(&file, std::os::unix::fs::PermissionsExt::from_mode(0o640)).unwrap();
        assert_eq!(url.password_on_file(&url.hosts[0]), None);
    }
}
