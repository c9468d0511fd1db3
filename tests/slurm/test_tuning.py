"""`tune` tries its settings on the nodes."""

from harness import one_case_entries


def test_a_tree_is_tuned_on_its_nodes(proctor, puppet, tree, tmp_path, cluster):
    names = [f"Fine.case{number}" for number in range(16)]
    binary = puppet(["@start sleep=300", *names])
    folder = tree(*one_case_entries(binary, names))
    on_nodes = folder, "--slurm", 2, "-j1"
    flags = "--warm", 0, "--budget", 35, "--write"
    tuned = proctor("tune", *on_nodes, *flags, env={"OMP_NUM_THREADS": "1"})
    assert tuned.code == 0, tuned.output
    assert "batch = true" in (tmp_path / "proctor.toml").read_text(), tuned.stdout
    assert not cluster.jobs()

    run = proctor.run(*on_nodes)
    assert run.report["summary"]["passed"] == 16
    assert len(run.report["processes"]) < 16
