//! What other users of the machine can reach.

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::Path,
};

use crate::support::*;

const KEY: &str = "sk-a-key-from-the-environment";

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o777
}

#[test]
fn sockets_logs_and_keys_are_closed_to_others_whatever_the_umask() {
    // The second path is too long for a socket, so rouse puts the sockets under `/tmp`, which all users
    // share.
    for state_home in ["state".to_owned(), "deep".repeat(30)] {
        let model = Model::plays([monitor("m", "env; sleep 600"), say("waiting")]);
        let mut world = World::auto(&model);
        let state = world.root.join(state_home).join("rouse");
        world.set("XDG_STATE_HOME", state.parent().unwrap().to_str().unwrap());
        world.set("OPENAI_API_KEY", KEY);
        // The state directory starts out open to everyone, as it might after a restore from backup.
        fs::create_dir_all(&state).unwrap();
        fs::set_permissions(&state, fs::Permissions::from_mode(0o777)).unwrap();

        let script = r#"umask 0; "$0" run --detach go < /dev/null; "$0" login anthropic"#;
        let typed = File::open(world.write("typed", "sk-a-stored-key")).unwrap();
        world.launch(world.program("sh").args(["-ec", script, ROUSE]).stdin(typed)).finish().ok();
        world.row("project", "waiting");
        until("the job has not printed", || world.is_running("sleep 600"));

        let host = world.host();
        let sockets = Path::new(host["socket"].as_str().unwrap()).parent().unwrap();
        assert_eq!([mode(&state), mode(sockets), mode(&state.join("auth.json"))], [0o700, 0o700, 0o600]);
        assert_eq!(fs::read_dir(sockets).unwrap().count(), 2, "the job's socket must be beside the host's");
        Path::new(world.row("m", "running")["log"].as_str().unwrap()).strip_prefix(&state).unwrap();

        // Any user can list command lines, so no command line may hold the key.
        assert!(world.processes().iter().all(|(_, line)| !line.contains("sk-")));
        let search = world.launch(world.program("grep").args(["-rlD", "skip", KEY]).arg(&state)).finish();
        assert_eq!((search.code, search.out.as_str()), (Some(1), ""));
        fs::remove_dir_all(sockets).unwrap();
    }
}
