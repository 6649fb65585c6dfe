//! An OpenSSH server on a loopback port, with keys of its own.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use super::{Server, World, eventually, read, write};

pub struct Sshd {
    _server: Server,
    /// Logs in with the key `.ssh/id_ed25519` of the world's home folder, and reads no settings of the machine's.
    pub client: String,
}

impl Sshd {
    pub fn start(world: &World) -> Self {
        let (root, port) =
            (world.root.display(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let key = format!("{root}/home/.ssh/id_ed25519");
        let generate = format!(
            "mkdir -p home/.ssh; for key in host {key}; do /usr/bin/ssh-keygen -q -t ed25519 -N '' -f $key; done"
        );
        world.shell_in(&world.root, &generate);
        write(&world.root.join("known"), format!("[127.0.0.1]:{port} {}", read(&world.root.join("host.pub"))));
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey {root}/host\nAuthorizedKeysFile {key}.pub\nPidFile none\nStrictModes no\n\
             PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitUserRC no\nUsePAM yes\nSetEnv HOME={root}/home\n"
        );
        write(&world.root.join("sshd_config"), settings);
        let arguments = ["-D", "-E", &format!("{root}/sshd.log"), "-f", &format!("{root}/sshd_config")];
        let server = Command::new("/usr/sbin/sshd").env_clear().args(arguments).spawn().unwrap();
        let options = "-F none -o BatchMode=yes -o IdentitiesOnly=yes -o UserKnownHostsFile";
        let sshd =
            Self { _server: Server(server), client: format!("/usr/bin/ssh {options}={root}/known -i {key} -p {port}") };
        eventually("sshd to listen", || TcpStream::connect(("127.0.0.1", port)).ok());
        sshd
    }

    pub fn logins(world: &World) -> usize {
        read(&world.root.join("sshd.log")).matches("Accepted publickey").count()
    }
}
