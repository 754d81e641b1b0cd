//! The floor on free memory, in a container.

use crate::confinement::works;
use crate::fleet::WRITES;
use crate::harness::Scratch;

#[test]
fn a_container_that_is_full_of_cached_files_has_room_and_one_full_of_programs_has_none() {
    let s = Scratch::project("A-1", WRITES, "");
    s.host_config("min_free_memory = '20MB'");
    // Plain files stand in for the container's cgroup, in a mount namespace of the test's own.
    let plan = |stat: &str| {
        for (limit, used) in [
            ("memory.max", "memory.current"),
            ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
        ] {
            s.write(format!("../cgroup/{limit}"), "100000000\n");
            s.write(format!("../cgroup/{used}"), "99000000\n");
        }
        s.write("../cgroup/memory.stat", stat);
        s.write("../cgroup/memory/memory.stat", format!("total_{stat}"));
        let script =
            "unshare -rm sh -c 'mount --bind ../cgroup /sys/fs/cgroup && tenure plan --json'";
        s.sh(script).ok().json()["start"].as_array().unwrap().len()
    };
    if works(&s, "unshare -rm") {
        assert_eq!([plan("active_file 90000000\n"), plan("active_anon 90000000\n")], [1, 0]);
    }
}
