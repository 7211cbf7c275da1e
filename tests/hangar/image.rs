//! Container images, built and run with podman.

use crate::support::containers::{base_image, podman};

#[test]
#[ignore = "needs root, for podman"]
fn the_base_image_runs_without_a_registry() {
    assert_eq!(podman(&["run", "--rm", "--pull=never", "--network=none", base_image(), "bash", "-c", "echo hi"]), "hi");
}
