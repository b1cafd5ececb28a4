"""Names come from exactly the file that was mapped; otherwise the frame has no name."""

import os
import shlex
import shutil

import pytest
from harness import run, wait_until
from recording import (
    KERNEL_WORKLOAD,
    LIBRARY,
    LIBRARY_WITHOUT_INIT,
    PID_NAMESPACE_PREFIX,
    VARIANT_NAMES,
    attach,
    change_before_reading,
    finish,
    get_correctly_named_share,
    list_open_paths,
    recording,
    start_paused,
    step,
    stop_temporarily,
    wrap_in_mount_namespace,
)

MIN_NAMED_SHARE = 0.97
MS = 60
SAME_BUILD_ID = f"-Wl,--build-id=0x{'ab' * 20}"


def measure_named_share(
    unspool, mappings, binary_variants, kind, file_action, iterations, milliseconds
):
    files = binary_variants(*LIBRARY) if kind == "library" else binary_variants()
    arguments = (mappings, "alternate_files", kind, file_action, iterations, milliseconds, *files)
    return get_correctly_named_share(unspool.profile("--no-inline", "--", *arguments))


@pytest.mark.parametrize("kind", ["program", "library"])
def test_short_lived_mappings_are_named(unspool, mappings, binary_variants, kind):
    assert (
        measure_named_share(unspool, mappings, binary_variants, kind, "keep", 100, 2)
        > MIN_NAMED_SHARE
    )


@pytest.mark.parametrize("file_action", ["delete", "rewrite", "memfd"])
@pytest.mark.parametrize("kind", ["program", "library"])
def test_short_lived_files_get_no_wrong_name(unspool, mappings, binary_variants, kind, file_action):
    """The last two iterations last long enough to be named, after the others used their path."""
    files = binary_variants(*LIBRARY) if kind == "library" else binary_variants()
    script = "; ".join(
        shlex.join(
            map(str, (mappings, "alternate_files", kind, file_action, count, milliseconds, *files))
        )
        for count, milliseconds in ((100, 2), (2, 400))
    )
    stacks = unspool.profile("--no-inline", "--", "sh", "-ec", script)
    assert get_correctly_named_share(stacks) > 0.6
    for name in VARIANT_NAMES:
        assert stacks.containing("enter", name)


@pytest.mark.parametrize("file_action", ["delete", "rewrite", "memfd"])
@pytest.mark.parametrize("kind", ["program", "library"])
def test_temporary_files_are_named(plain_unspool, mappings, binary_variants, kind, file_action):
    assert (
        measure_named_share(plain_unspool, mappings, binary_variants, kind, file_action, 4, 120)
        > 0.7
    )


@pytest.mark.parametrize("copy", [["cp"], ["cp", "-p"], ["cp", "--remove-destination"]], ids=str)
def test_file_replaced_before_opening_has_no_names(unspool, binary_variants, copy):
    variant_a, variant_b = binary_variants()
    for variant in variant_a, variant_b:
        os.utime(variant, (1, 1))
    script = (
        f"echo 0; read _; cp -p {variant_a} x; ./x {MS}; {' '.join(copy)} {variant_b} x; echo 0"
    )
    with (
        start_paused("sh", "-c", f"{script}; ./x 400", cwd=unspool.directory) as shell,
        recording(unspool, "-p", shell.pid) as recorder,
    ):
        with stop_temporarily(recorder):
            print(file=shell.stdin, flush=True)
            shell.stdout.readline()
        finish(recorder)
    stacks = unspool.stacks()
    assert (
        get_correctly_named_share(stacks, "variant_a") == 0
        and get_correctly_named_share(stacks, "variant_b") > 0.5
    )


@pytest.mark.parametrize("replace", ["cp", "cp --remove-destination", "mv x old; cp"])
def test_another_file_with_the_same_path_and_build_id(unspool, compile_program, replace):
    """As after patchelf, or a build in which only the names of functions have changed."""
    variant_a, variant_b = (
        compile_program("binary_variant.c", f"-DNAME={name}", SAME_BUILD_ID)
        for name in VARIANT_NAMES
    )
    script = f"cp {variant_a} x; ./x 400; {replace} {variant_b} x; ./x 400"
    assert get_correctly_named_share(unspool.profile("--", "sh", "-c", script)) > MIN_NAMED_SHARE


@pytest.mark.parametrize(("kind", "growth"), [("program", 16), ("library", 4096)])
def test_two_versions_with_one_build_id_in_two_containers(
    unspool, compile_program, mappings, kind, growth
):
    """As in a rolling update of a program whose build gives every version the same id."""
    path = unspool.directory / "app"
    path.touch()
    flags = ("-g", SAME_BUILD_ID, *(LIBRARY if kind == "library" else ()))
    workload = (mappings, "alternate_files", kind, "keep", 1, 300, path)
    commands = []
    for name, extra_size in zip(VARIANT_NAMES, (0, growth), strict=True):
        version = compile_program(
            "binary_variant.c", f"-DNAME={name}", f"-DMORE_CODE={extra_size + 1}", *flags
        )
        commands.append(
            shlex.join(
                map(str, wrap_in_mount_namespace(f"mount --bind {version} {path}") + workload)
            )
        )
    stacks = unspool.profile("--", "sh", "-ec", "; ".join(commands))
    assert get_correctly_named_share(stacks) > MIN_NAMED_SHARE
    for name, other in VARIANT_NAMES, VARIANT_NAMES[::-1]:
        own = stacks.containing(name)
        assert own.share(f"inlined_{name}_[i]") > 0.9 and not own.containing(f"inlined_{other}_[i]")


def test_touched_file_is_reread_for_new_process(unspool, mappings, binary_variants):
    path = shutil.copy(binary_variants(*LIBRARY_WITHOUT_INIT)[0], unspool.directory / "copy")
    script = (
        f"{mappings} load_and_wait {path} 0; {mappings} alternate_files library keep 1 400 {path}"
    )
    with (
        start_paused("sh", "-c", script) as target,
        recording(unspool, "-p", target.pid) as recorder,
    ):
        step(target)
        wait_until(lambda: path in list_open_paths(recorder.pid))
        os.utime(path, (1, 1))
        target.release()
        finish(recorder)
    assert get_correctly_named_share(unspool.stacks(), "variant_a") > 0.9


@pytest.mark.parametrize("is_rewritten", [False, True])
def test_rewritten_between_opening_and_reading(unspool, mappings, binary_variants, is_rewritten):
    variant_a, variant_b = binary_variants(*LIBRARY_WITHOUT_INIT)
    for variant in variant_a, variant_b:
        os.utime(variant, (1, 1))
    path = shutil.copy2(variant_a, unspool.directory / "copy")
    change_before_reading(
        unspool, mappings, path, lambda: is_rewritten and shutil.copy2(variant_b, path)
    )
    stacks = unspool.stacks()
    named_share = get_correctly_named_share(stacks, "variant_a")
    if is_rewritten:
        samples = stacks.where(lambda stack: stack[0] == "variant_a")
        unnamed = samples.where(lambda stack: any(f.startswith("copy+0x") for f in stack))
        assert named_share == 0 and unnamed.total() > 0.7 * samples.total()
    else:
        assert named_share > 0.7


@pytest.mark.parametrize("file_action", ["deleted", "upgraded", "moved", "memfd"])
def test_attach_after_file_is_removed(unspool, binary_variants, file_action):
    variant_a, variant_b = binary_variants()
    path = shutil.copy(variant_a, unspool.directory / "a name with spaces (deleted)")
    with open(os.memfd_create("binary_variant"), "wb", buffering=0) as memory:
        memory.write(variant_a.read_bytes())
        program = f"/proc/{os.getpid()}/fd/{memory.fileno()}" if file_action == "memfd" else path
        with start_paused(program, MS, "wait") as target:
            if file_action == "moved":
                path.rename(unspool.directory / "elsewhere")
            else:
                path.unlink()
            if file_action != "deleted":
                shutil.copy(variant_b, path)
            assert get_correctly_named_share(attach(unspool, target), "variant_a") > MIN_NAMED_SHARE


def test_file_mapped_only_by_forked_child_is_named(unspool, mappings, binary_variants):
    command = (mappings, "daemonize", binary_variants(*LIBRARY)[0], 500)
    with (
        start_paused("sh", "-c", '"$@" | cat', "sh", *command, cwd=unspool.directory) as target,
        recording(unspool, "-p", target.pid) as recorder,
    ):
        target.release()
        finish(recorder)
    assert get_correctly_named_share(unspool.stacks(), "variant_a") > 0.5


@pytest.mark.parametrize("layout", ["-pie", "-no-pie", "-static", "-Wl,-z,noseparate-code"])
@pytest.mark.parametrize("linker", ["bfd", "lld", "mold"])
def test_segment_layouts(plain_unspool, compile_program, linker, layout):
    program = compile_program("binary_variant.c", f"-fuse-ld={linker}", layout)
    assert (
        get_correctly_named_share(plain_unspool.profile("--no-inline", program, MS), "variant_a")
        > MIN_NAMED_SHARE
    )


def test_two_segments_of_code_in_one_page_of_the_file(plain_unspool, compile_program, tmp_path):
    script = tmp_path / "apart.ld"
    section = "apart . + 0x1000 : AT(ADDR(apart)) { *(.text.variant_a) . += 0x2000; }"
    script.write_text(f"SECTIONS {{ {section} }} INSERT BEFORE .init;")
    program = compile_program(
        "binary_variant.c", "-ffunction-sections", "-fuse-ld=lld", f"-Wl,-T,{script}"
    )
    assert run("readelf", "-lW", program).stdout.count(" R E ") == 2
    assert (
        plain_unspool.profile("--no-inline", program, MS).share("main", "enter", "variant_a") > 0.9
    )


def build_container_commands(directory, variant_a, variant_b) -> dict[str, tuple]:
    """Returns commands that run `variant_a` at a path that is `variant_b` outside the container."""
    path = shutil.copy(variant_b, directory / "binary_variant")
    inner = directory / "root" / path.relative_to("/")
    inner.parent.mkdir(parents=True)
    shutil.copy(variant_a, inner)
    for name in "upper", "work", "old":
        (directory / name).mkdir()
    bind = wrap_in_mount_namespace(f"mount --bind {variant_a} {path}")
    layers = f"lowerdir={directory}/root,upperdir={directory}/upper,workdir={directory}/work"
    overlay = f"mount -t overlay -o {layers} none {directory}/old"
    pivot = f"{overlay}; cd {directory}/old; pivot_root . .; cd /"
    return {
        "chroot": ("chroot", directory / "root", path),
        "mount": (*bind, path),
        "overlay": (*wrap_in_mount_namespace(overlay), "chroot", directory / "old", path),
        "pivot_root": (*wrap_in_mount_namespace(pivot), path),
        "pid": (*PID_NAMESPACE_PREFIX, *bind, path),
        "user": ("unshare", "--map-root-user", "--pid", "--fork", "--kill-child", *bind, path),
    }


CONTAINERS = ["chroot", "mount", "overlay", "pivot_root", "pid", "user"]


@pytest.mark.parametrize("kind", CONTAINERS)
def test_container_is_recorded_from_host(plain_unspool, binary_variants, kind):
    command = build_container_commands(plain_unspool.directory, *binary_variants("-static"))[kind]
    assert (
        get_correctly_named_share(plain_unspool.profile("--", *command, 150), "variant_a")
        > MIN_NAMED_SHARE
    )
    with start_paused(*command, MS, "wait") as target:
        assert (
            get_correctly_named_share(attach(plain_unspool, target), "variant_a") > MIN_NAMED_SHARE
        )


def test_short_processes_in_a_container(unspool, binary_variants):
    variant_a, variant_b = binary_variants()
    loop = f"for _ in $(seq 80); do {variant_b} 2; done"
    command = (*wrap_in_mount_namespace(f"mount --bind {variant_a} {variant_b}"), "sh", "-c", loop)
    assert get_correctly_named_share(unspool.profile("--", *command), "variant_a") > 0.9


def test_recording_inside_container(plain_unspool, binary_variants):
    """The target has pid 1 in a pid namespace nested in the recorder's."""
    command = build_container_commands(plain_unspool.directory, *binary_variants())["pid"]
    script = f'"$@" 100000 & {plain_unspool.path} record -p $! -- {binary_variants()[1]} 200'
    run(*PID_NAMESPACE_PREFIX, "sh", "-c", script, "sh", *command, cwd=plain_unspool.directory)
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_a") > MIN_NAMED_SHARE
    run(
        *PID_NAMESPACE_PREFIX,
        plain_unspool.path,
        "record",
        "--",
        *command,
        150,
        cwd=plain_unspool.directory,
    )
    assert get_correctly_named_share(plain_unspool.stacks(), "variant_a") > MIN_NAMED_SHARE
    assert (
        plain_unspool.stacks("unspool.pftrace", "--pid", "2,3,4,5,6,7,8").share("variant_a") > 0.5
    )


def test_kernel_names_do_not_come_from_kallsyms(plain_unspool):
    hidden = wrap_in_mount_namespace("mount --bind /dev/null /proc/kallsyms")
    run(*hidden, plain_unspool.path, "record", "--", *KERNEL_WORKLOAD, cwd=plain_unspool.directory)
    assert plain_unspool.stacks().share("vfs_read_[k]") > 0.5
