use crate::support::*;

#[test]
fn the_demo_tells_its_story_and_leaves_nothing_behind() {
    let mut world = World::new();
    let scratch = world.path("tmp");
    std::fs::create_dir(&scratch).unwrap();
    world.set("TMPDIR", scratch.display());
    // It must not use a runtime that the user has configured.
    world.set("MACP_RUNTIME_TARGET", "not a target");

    let story = world.run(&["demo"]).success();
    for part in [
        "alice approved (signed)",
        "POLICY_DENIED",
        "ended EXPIRED",
        ": match",
        "Verified: alice and bob approved write_note",
        "bob's approval is void",
    ] {
        assert_has(&story, part);
    }
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!world.path("home").exists());
}

#[test]
fn help_and_version_work_on_every_command() {
    let world = World::new();
    let mut commands = vec![Vec::<String>::new()];
    let mut checked = 0;
    while let Some(command) = commands.pop() {
        let run = |flag| {
            world
                .run(&command.iter().map(String::as_str).chain([flag]).collect::<Vec<_>>())
                .success()
        };
        assert_has(&run("--version"), env!("CARGO_PKG_VERSION"));
        let help = run("--help");
        let listed = help
            .lines()
            .skip_while(|line| *line != "Commands:")
            .skip(1)
            .take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        commands.extend(
            names
                .filter(|name| !["", "help"].contains(name))
                .map(|name| [&command[..], &[name.to_owned()]].concat()),
        );
        checked += 1;
    }
    assert!(checked > 15, "{checked}");
}
