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
    let screen = world.run(&["--help"]).success();
    assert!(screen.lines().count() <= 24 && screen.lines().all(|it| it.len() <= 80), "{screen}");
    let grouped = screen.split("\n\n").nth(1).unwrap().lines();
    let mut commands: Vec<_> = grouped.map(|line| vec![line[8..21].trim().to_owned()]).collect();
    assert_has(&screen, "\nTeam    serve ");
    assert_has(&world.run(&["--version"]).success(), env!("CARGO_PKG_VERSION"));
    assert_has(&world.run(&["gate", "--help"]).success(), "MACP_RUNTIME_TARGET");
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
    assert!(checked > 30, "{checked}");
}

#[test]
fn every_man_page_has_the_programs_name_and_version_in_its_footer() {
    let world = World::new();
    world.run(&["man", "pages"]).success();
    let pages: Vec<_> = std::fs::read_dir(world.path("pages")).unwrap().flatten().collect();
    assert!(pages.len() > 30);
    for page in pages {
        let name = page.path().file_stem().unwrap().display().to_string();
        let title = format!(".TH {name} 1 \" \" \"macp-mcp {}\" ", env!("CARGO_PKG_VERSION"));
        assert_has(&std::fs::read_to_string(page.path()).unwrap(), &title);
    }
    let gate = std::fs::read_to_string(world.path("pages/macp-mcp-gate.1")).unwrap();
    assert_has(&gate, ".SH ENVIRONMENT");
    assert_has(gate.split(".SH DESCRIPTION").next().unwrap(), "policy <FILE>");
}
