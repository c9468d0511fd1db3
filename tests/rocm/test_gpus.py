"""No real GPU is used: KFD's topology is a fake tree, and NVML is a compiled stand-in."""

import json
import shlex
from collections import Counter

import pytest

from harness import compile_program, script
from harness.forking import fork_also_with
from proctor.cli import doctor
from proctor.settings.parts import resolve
from proctor.support import gpu_drivers, gpus

ROCR, HIP, CUDA = (f"{name}_VISIBLE_DEVICES" for name in ("ROCR", "HIP", "CUDA"))
# KFD's gfx_target_version and simd_count.
MODELS = {
    None: (0, 0),
    "gfx90a": (90010, 416),
    "gfx942": (90402, 1216),
    "gfx1036": (100306, 4),
    "gfx1100": (110000, 192),
}


def make_topology(folder, cards):
    """Nine processor nodes come first, so that the GPUs' numbers do not sort as text."""
    cards = ["gfx942"] * cards if isinstance(cards, int) else cards
    for node, card in enumerate([None] * 9 + cards):
        version, simds = MODELS[card]
        (folder / f"nodes/{node}").mkdir(parents=True)
        (folder / f"nodes/{node}/properties").write_text(
            f"simd_count {simds}\ngfx_target_version {version}\n"
            f"drm_render_minor {119 + node}\nunique_id {0xABC0 + node - 9}\n"
        )
    return folder


@pytest.fixture(scope="module")
def nvml_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nvml")
    library = compile_program("nvml.c", "-shared", "-fPIC", compiler="gcc", libraries=())
    (folder / "libnvidia-ml.so.1").symlink_to(library)
    fork_also_with(LD_LIBRARY_PATH=folder)
    return folder


@pytest.fixture
def machine(tmp_path, nvml_folder):
    """The variables that give proctor these devices; programs/nvml.c explains `nvidia`."""

    def variables(amd=0, nvidia=None):
        return {
            "HSA_MODEL_TOPOLOGY": make_topology(tmp_path / "topology", amd),
            "LD_LIBRARY_PATH": nvml_folder,
            "NVML_DEVICES": nvidia,
        }

    return variables


@pytest.fixture
def seen_by_all(proctor, tree, entry, variables, tmp_path):
    """The visibility variables of a test that takes every device."""

    def run(option, env):
        folder = tree(entry("t", f"env > {tmp_path}/env", LABELS="multigpu_full"))
        done = proctor.run(folder, "--gpus", option, env=env)
        assert done.code == 0, done.output
        seen = variables(tmp_path / "env")
        return {name: seen[name] for name in (ROCR, HIP, CUDA) if name in seen}

    return run


@pytest.mark.parametrize(
    ("inherited", "expected"),
    [
        ({}, "0,1,2,3"),
        ({ROCR: "1,3"}, "1,3"),
        ({ROCR: "1,3", HIP: "1"}, "3"),
        ({ROCR: "1,3", CUDA: "0"}, "1"),
        ({ROCR: "2,3", CUDA: "2,3"}, "2,3"),
        ({HIP: "2", CUDA: "0"}, "2"),
        ({ROCR: "0,7,1"}, "0"),
        ({ROCR: "1,1,2"}, "1"),
        ({HIP: "1,1,2"}, "1,2"),
        ({HIP: "GPU-000000000000abc,2"}, "0,2"),
        ({ROCR: "gpu-000000000000abc1"}, "GPU-000000000000abc1"),
        ({"GPU_DEVICE_ORDINAL": "3"}, "3"),
        ({ROCR: "2,3", "GPU_DEVICE_ORDINAL": "2,3"}, "2,3"),
        ({ROCR: "GPU-000000000000ABC1,1"}, "GPU-000000000000abc1"),
    ],
)
def test_amd_devices_within_what_is_inherited(seen_by_all, machine, inherited, expected):
    assert seen_by_all("auto", machine(amd=4) | inherited) == {ROCR: expected}


@pytest.mark.parametrize(
    ("devices", "inherited", "expected"),
    [
        ("www", None, "0,1,2"),
        ("wxw", None, "0,1"),
        ("www", "2,-1,0", "2"),
        ("www", "GPU-2", "GPU-2-5f3a"),
        ("wm", None, "GPU-1-5f3a"),
        ("wm", "MIG-201-5f3a", "MIG-201-5f3a"),
        ("mw", "1", "GPU-2-5f3a"),
        ("oww", None, "GPU-2-5f3a,GPU-3-5f3a"),
        ("oww", "0,1", "0,1"),
    ],
)
def test_nvidia_devices(seen_by_all, machine, devices, inherited, expected):
    assert seen_by_all("auto", machine(nvidia=devices) | {CUDA: inherited}) == {CUDA: expected}


@pytest.mark.parametrize("card", ["0", "GPU-1"])
def test_a_split_card_stands_for_its_instances(proctor, machine, card):
    run = proctor("doctor", env=machine(nvidia="mw") | {CUDA: card})
    assert "2 from NVIDIA: MIG-100-5f3a" in run.stdout
    assert "GPU-2" not in run.stdout


def test_a_split_card_of_unknown_size_beats_a_small_one(proctor, machine):
    run = proctor("doctor", env=machine(nvidia="mo") | {"NVML_UNPRIVILEGED": 1})
    assert "2 from NVIDIA: MIG-100-5f3a" in run.stdout


@pytest.fixture
def container(tmp_path, monkeypatch):
    """This process sees four GPUs in sysfs, and can open the second and the fourth."""
    for name in (ROCR, HIP, CUDA, "HSA_MODEL_TOPOLOGY", "HSA_OVERRIDE_GFX_VERSION"):
        monkeypatch.delenv(name, raising=False)
    cards = ["gfx942", "gfx90a", "gfx942", "gfx90a"]
    monkeypatch.setattr(gpu_drivers, "KFD_TOPOLOGY", make_topology(tmp_path / "topology", cards))
    monkeypatch.setattr(gpu_drivers, "KFD_DEVICE", tmp_path / "kfd")
    monkeypatch.setattr(gpu_drivers, "RENDER_NODES", tmp_path)
    monkeypatch.setattr(gpu_drivers, "nvidia_cards", list)
    for name in ("kfd", "renderD129", "renderD131"):
        (tmp_path / name).touch()
    return tmp_path


def test_a_container_numbers_only_the_devices_that_it_can_open(container):
    assert gpus.find("auto") == gpus.Gpus(("0", "1"), "AMD", {"0": "gfx90a", "1": "gfx90a"})


def test_the_architecture_is_the_one_that_programs_see(container, monkeypatch):
    assert gpus.architectures() == ["gfx90a"]
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "10.3.0")
    assert gpus.architectures() == ["gfx1030"]
    (container / "kfd").unlink()
    assert gpus.architectures() == []


def test_doctor_says_that_kfd_cannot_be_opened(container, monkeypatch, capsys):
    (container / "kfd").unlink()
    monkeypatch.setenv("PATH", "/nowhere")
    doctor.execute(resolve())
    assert f"with --device {container}/kfd" in capsys.readouterr().out
    (container / "kfd").touch()
    # Permissions do not stop root.
    monkeypatch.setattr(gpu_drivers, "_can_open", lambda device: device.name != "kfd")
    doctor.execute(resolve())
    assert "kfd cannot be opened; join its group" in capsys.readouterr().out


def test_auto_takes_the_most_capable_architecture_and_says_so(proctor, puppet, machine):
    binary = puppet([f"A.case{number}" for number in range(8)])
    run = proctor.run(binary, "--gpus", "auto", env=machine(amd=["gfx1036", "gfx1100", "gfx1036"]))
    assert (run.code, {row.devices for row in binary.ledger()}) == (0, {"1"})
    assert "1 (gfx1100), and not 0 (gfx1036), 2 (gfx1036)" in run.stderr


@pytest.mark.parametrize(
    ("amd", "inherited"), [(0, {}), (2, {ROCR: ""}), (2, {ROCR: "1", HIP: "1"})]
)
def test_finding_none_is_an_error(proctor, puppet, machine, amd, inherited):
    binary = puppet("A.a")
    run = proctor.run(binary, "--gpus", "auto", env=machine(amd=amd) | inherited)
    assert (run.code, binary.ran()) == (2, [])
    assert all(name in run.stderr for name in ["no GPU", *inherited])


def test_a_list_is_taken_as_given_and_suits_either_vendor(seen_by_all):
    assert seen_by_all("5, 7", {ROCR: "0", HIP: "0"}) == {ROCR: "5,7", HIP: "0,1", CUDA: "5,7"}


@pytest.mark.parametrize(
    ("installed", "expected"),
    [
        ({"amd": 4}, {ROCR: "2,3"}),
        ({"nvidia": "wwww"}, {CUDA: "2,3"}),
        ({"amd": 1, "nvidia": "wwww"}, {CUDA: "2,3"}),
        ({"amd": 4, "nvidia": "wwww"}, {ROCR: "2,3", HIP: "0,1", CUDA: "2,3"}),
    ],
)
def test_a_list_gets_the_variables_of_its_vendor(seen_by_all, machine, installed, expected):
    assert seen_by_all("2,3", machine(**installed) | {CUDA: "0"}) == expected


@pytest.mark.parametrize("option", [" ", "0,,1", "0,00", "all", "-1"])
def test_a_bad_list_is_refused(proctor, puppet, option):
    run = proctor.run(puppet("A.a"), f"--gpus={option}")
    assert run.code == 2
    assert "--gpus" in run.stderr


def test_one_long_entry_is_spread_over_all_devices(proctor, puppet, tree, machine):
    binary = puppet([f"A.case{number} sleep=20" for number in range(40)])
    folder = tree(f"add_test(long {binary})")
    run = proctor.run(folder, "--split", "--gpus", "auto", env=machine(amd=4))
    assert (run.code, run.report["run"]["jobs"]) == (0, 4)
    assert {row.devices for row in binary.ledger()} == set("0123")


@pytest.mark.parametrize("share", [1, 2])
def test_no_device_is_over_committed(proctor, tree, entry, tmp_path, share):
    script = f"note() {{ echo $1 ${ROCR} >> {tmp_path}/log; }}; note 1; sleep 0.05; note -1"
    entries = [entry(f"single{number}", script) for number in range(12)]
    entries.insert(4, entry("all", script, LABELS="multigpu_full"))
    run = proctor.run(tree(*entries), "--gpus", "3,4", "--jobs-per-gpu", share, "-j8")
    assert run.code == 0
    events = [line.split() for line in (tmp_path / "log").read_text().splitlines()]
    assert {devices for _, devices in events} == {"3", "4", "3,4"}
    assert events[-1][1] != "3,4", "the test that needs both devices was passed over to the end"
    users = Counter()
    for change, devices in events:
        users.update(dict.fromkeys(devices.split(","), int(change)))
        assert max(users.values()) <= share


def test_waiting_for_the_device_is_not_charged(proctor, tree, entry):
    folder = tree(*(entry(f"t{number}", "sleep 0.6", TIMEOUT=2) for number in range(4)))
    assert proctor.run(folder, "--gpus", "0", "-j4").code == 0


@pytest.mark.parametrize("with_spec", [False, True])
def test_resource_ids_count_within_what_is_visible(
    proctor, tree, entry, variables, tmp_path, with_spec
):
    spec = {"version": {"major": 1, "minor": 0}, "local": [{"gpus": [{"id": n} for n in "012"]}]}
    (tmp_path / "spec.json").write_text(json.dumps(spec))
    folder = tree(
        *(
            entry(f"t{n}", f"env > {tmp_path}/env{n}; sleep 0.1", RESOURCE_GROUPS=f"{n},gpus:1")
            for n in (1, 2)
        )
    )
    flags = ["--resource-spec-file", tmp_path / "spec.json"] * with_spec
    assert proctor.run(folder, "--gpus", "4,5,6", *flags).code == 0
    for count in (1, 2):
        seen = variables(tmp_path / f"env{count}")
        assert len(set(seen[ROCR].split(",")) & set("456")) == count
        groups = {seen[f"CTEST_RESOURCE_GROUP_{group}_GPUS"] for group in range(count)}
        assert groups == {f"id:{number},slots:1" for number in range(count)}


@pytest.mark.parametrize("option", ["auto", "0,1,2"])
def test_a_resource_group_gets_its_architecture(
    proctor, tree, entry, variables, machine, tmp_path, option
):
    groups = {"old": "gfx90a:1", "new": "gfx942:1", "both": "gpus:1;gfx90a:1", "no": "gfx1100:1"}
    folder = tree(
        *(entry(n, f"env > {tmp_path}/{n}", RESOURCE_GROUPS=g) for n, g in groups.items())
    )
    run = proctor.run(folder, "--gpus", option, env=machine(amd=["gfx90a", "gfx942", "gfx1036"]))
    seen = {name: variables(tmp_path / name) for name in ("old", "new", "both")}
    assert {name: one[ROCR] for name, one in seen.items()} == {
        "old": "0",
        "new": "1",
        "both": "1,0",
    }
    assert seen["both"]["CTEST_RESOURCE_GROUP_1_GFX90A"] == "id:1,slots:1"
    assert run.statuses["no"] == "not_run"
    assert "gfx1100, and has gfx1036, gfx90a, gfx942" in run.tests["no"]["message"]


def test_a_test_of_several_devices_gets_no_instances(proctor, tree, entry, machine, tmp_path):
    note = f"echo ${CUDA} >> {tmp_path}/seen"
    folder = tree(
        entry("two", note, RESOURCE_GROUPS="2,gpus:1"), entry("all", note, LABELS="multigpu_full")
    )
    env = machine(nvidia="mww")
    assert proctor.run(folder, "--gpus", "auto", env=env).code == 0
    assert (tmp_path / "seen").read_text().split() == ["GPU-2-5f3a,GPU-3-5f3a"] * 2
    run = proctor.run(folder, "--gpus", "auto", env=env | {CUDA: "0"})
    assert run.statuses == {"two": "not_run", "all": "not_run"}
    assert "MIG" in run.tests["two"]["message"]


@pytest.mark.parametrize(("count", "expected"), [("2", "4,5"), ("all", "4,5,6")])
def test_gpus_per_test_is_for_tests_that_declare_none(
    proctor, puppet, tree, tmp_path, count, expected
):
    binary = puppet(["A.open", "A.one", "A.config_open", "A.config_one"])
    folder = tree(
        *(f"add_test({name} {binary} --gtest_filter=A.{name})" for name in ("open", "one")),
        "set_tests_properties(one PROPERTIES RESOURCE_GROUPS gpus:1)",
    )
    config = write_config(tmp_path, binary, {"config_open": None, "config_one": 1})
    flags = ["--gpus", "4,5,6", "--gpus-per-test", count, "-j1", "--batch"]
    run = proctor.run(folder, *config, *flags)
    assert run.code == 0, run.output
    given = {row.case: row.devices for row in binary.ledger()}
    assert (given.pop("A.open"), given.pop("A.config_open")) == (expected, expected)
    assert list(given.values()) == ["4", "4"]


@pytest.mark.parametrize("flags", [["2"], ["0", "--gpus=0"], ["some", "--gpus=0"]])
def test_a_bad_gpus_per_test_is_refused(proctor, puppet, flags):
    run = proctor.run(puppet("A.a"), "--gpus-per-test", *flags)
    assert run.code == 2
    assert "--gpus-per-test" in run.stderr


def test_rccls_tests_get_all_devices_however_they_are_started(proctor, puppet, tree, tmp_path):
    binary = puppet(["A.sweep"], "rccl-UnitTests")
    config = write_config(tmp_path, binary, {"sweep": None})
    assert proctor.run(binary, tree(f"add_test(t {binary})"), *config, "--gpus", "0,1").code == 0
    assert [row.devices for row in binary.ledger()] == ["0,1"] * 3


def test_a_repeat_command_keeps_the_devices_that_a_fixture_needs(proctor, tree, entry):
    folder = tree(
        entry("set_up", FIXTURES_SETUP="f", RESOURCE_GROUPS="2,gpus:1"),
        *(entry(name, f"[ ${ROCR} = 4 ]", FIXTURES_REQUIRED="f") for name in "ab"),
    )
    [failed] = (t for t in proctor.run(folder, "--gpus", "4,7").tests.values() if "details" in t)
    again = proctor.run(*shlex.split(failed["details"]["repeat"])[2:])
    assert again.tests[failed["name"]]["details"]["gpus"] == ["7"]


@pytest.mark.parametrize(
    ("installed", "own", "variable", "expected"),
    [
        ({"amd": 2}, f"{HIP}=-1", ROCR, ""),
        ({"amd": 2}, f"{HIP}=1", ROCR, "0"),
        ({"nvidia": "ww"}, f"{CUDA}=", CUDA, ""),
        ({"nvidia": "ww"}, f"{HIP}=-1", CUDA, "0"),
    ],
)
def test_a_test_that_hides_all_devices_gets_none(
    proctor, tree, entry, machine, installed, own, variable, expected
):
    folder = tree(entry("t", f'[ "${{{variable}-unset}}" = "{expected}" ]', ENVIRONMENT=own))
    assert proctor.run(folder, "--gpus", "auto", env=machine(**installed)).code == 0


@pytest.mark.parametrize(
    ("launcher", "expected"),
    [
        (f"env {HIP}=1", "2"),
        (f"env -u {ROCR}", "2"),
        ("env -i", "2"),
        (f"cmake -E env {ROCR}=0", "2"),
        (f"mpirun.mpich -n 1 -genv {ROCR} 0", "2"),
        (f"env {HIP}=-1", ""),
    ],
)
def test_a_launcher_cannot_choose_another_device(
    proctor, tree, machine, variables, tmp_path, launcher, expected
):
    program = script(tmp_path / "program", f"/usr/bin/env > {tmp_path}/env")
    folder = tree(f"add_test(t {launcher} {program})")
    assert proctor.run(folder, "--gpus", "2,3", env=machine(amd=4)).code == 0
    seen = variables(tmp_path / "env")
    assert (seen[ROCR], HIP in seen) == (expected, False)


def test_a_dry_run_says_how_many_devices_a_test_gets(proctor, puppet):
    binary = puppet(["A.sweep"], "rccl-UnitTests")
    assert "# GPUs: all" in proctor("run", binary, "--dry-run", "--gpus", "auto").stdout
    assert "# GPUs" not in proctor("run", binary, "--dry-run").stdout


@pytest.mark.parametrize(("arch", "status"), [("-gfx942", "passed"), ("-gfx90a", "skipped")])
def test_an_override_may_exclude_a_device_of_the_family(
    proctor, tree, entry, machine, tmp_path, arch, status
):
    (tmp_path / "proctor.toml").write_text(f'[[override]]\narch="{arch}"\nskip=true\nreason="x"')
    env = machine(amd=1) | {"AMDGPU_FAMILIES": "gfx94X-dcgpu"}
    assert proctor.run(tree(entry("t")), env=env).statuses == {"t": status}


@pytest.mark.parametrize(("arch", "families"), [("gfx94X", None), ("gfx942", "gfx94X-dcgpu")])
def test_a_preset_knows_an_architecture_as_an_override_does(
    proctor, tree, entry, machine, tmp_path, arch, families
):
    tree(entry("t", LABELS="quick"), name="bin/mylib")
    preset = {"components": {"mylib": {"when": {f"arch={arch}": {"skip": {"hangs": ["t"]}}}}}}
    (tmp_path / "preset.json").write_text(json.dumps(preset))
    job = {"TEST_COMPONENT": "mylib", "THEROCK_BIN_DIR": "bin", "AMDGPU_FAMILIES": families}
    run = proctor.run("--components", "preset.json", env=machine(amd=1) | job)
    assert run.statuses == {"t": "skipped"}


def write_config(folder, binary, gpus_by_case):
    tests = [
        {"name": name, "test_filter": f"A.{name}"} | ({"num_gpus": count} if count else {})
        for name, count in gpus_by_case.items()
    ]
    config = {
        "preset": "generic",
        "test_configurations": {"c": {"binary": str(binary), "tests": tests}},
        "test_suites": [{"name": "s", "config": "c"}],
    }
    (folder / "suite.json").write_text(json.dumps(config))
    return "suite.json", "--no-build", "--build-dir", folder


@pytest.mark.parametrize("flags", [[], ["--batch"]])
def test_a_configs_test_gets_num_gpus(proctor, puppet, tmp_path, flags):
    binary = puppet(["A.one", "A.three"])
    config = write_config(tmp_path, binary, {"one": 1, "three": 3})
    run = proctor.run(*config, "--gpus", "4,5,6,7", *flags)
    assert run.code == 0, run.output
    given = {row.case: len(set(row.devices.split(","))) for row in binary.ledger()}
    assert given == {"A.one": 1, "A.three": 3}


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["4,5,6"], "4,5"), (["4"], "4"), (["4,5,6", "--gpus-per-test=1"], "4")],
)
def test_each_rank_gets_a_device_if_there_are_enough(proctor, puppet, tree, flags, expected):
    binary = puppet("A.a")
    folder = tree(f"add_test(t mpirun.mpich -n 2 {binary})")
    run = proctor.run(folder, "--gpus", *flags)
    assert (run.code, [row.devices for row in binary.ledger()]) == (0, [expected] * 2), run.output


def test_too_few_devices(proctor, tree, entry):
    folder = tree(entry("one"), entry("three", RESOURCE_GROUPS="3,gpus:1"))
    assert proctor.run(folder, "--gpus", "0,1").statuses["three"] == "not_run"
    assert proctor.run(folder, "--gpus", "0,1", "--skip-unavailable").statuses["three"] == "skipped"
