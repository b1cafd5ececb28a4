"""make install and make deb, and what they install. `make test-install` tries clean systems."""

import os
import pty
import re
import select
from pathlib import Path

import pytest
from harness import ROOT, run, start_process

COMPLETE_IN_BASH = r"""
source /usr/share/bash-completion/bash_completion
source "$1"
COMP_LINE=$2 COMP_POINT=${#2}
read -ra COMP_WORDS <<<"${2//=/ = }"
[[ $2 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_unspool unspool 2>/dev/null
printf '%s\n' "${COMPREPLY[@]}"
"""
# Tab prints the completion candidates, and then a marker.
ZSH_SETUP = r"""
fpath=($FUNCTIONS $fpath)
autoload -U compinit && compinit -u -D
compadd() {
    if [[ ${@[1,(i)(-|--)]} != *-(O|A|D)\ * ]]; then
        local -a candidates
        builtin compadd -O candidates "$@"
        print -rl -- $candidates >>$CANDIDATES
    fi
    builtin compadd "$@"
}
finish() { zle complete-word; print COMPLETED; exit }
zle -N finish
bindkey '^I' finish
"""


def run_make(*arguments):
    """Runs make without rebuilding build/unspool, which may have other flags."""
    run("make", "--old-file=build/unspool", *arguments, cwd=ROOT, env={"PATH": os.environ["PATH"]})


def list_files(directory: Path) -> set[str]:
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory) -> Path:
    directory = tmp_path_factory.mktemp("prefix")
    run_make("install", f"PREFIX={directory}")
    return directory


@pytest.fixture(scope="module")
def options(prefix) -> dict[str, set[str]]:
    """Each command's long options from --usage, independent of the manual and completions."""
    program = prefix / "bin" / "unspool"
    commands = re.findall(r"^  (\w+) ", run(program, "--help").stdout, re.MULTILINE)
    assert {"record", "report"} <= set(commands)
    return {
        name: set(re.findall(r"\[(--[-\w]+)", run(program, name, "--usage").stdout))
        for name in commands
    }


def complete_in_bash(prefix: Path, directory: Path, line: str, environment) -> str:
    script = prefix / "share/bash-completion/completions/unspool"
    return run(
        "bash", "-c", COMPLETE_IN_BASH, "-", script, line, cwd=directory, env=environment
    ).stdout


def complete_in_zsh(prefix: Path, directory: Path, line: str, environment) -> str:
    candidates = directory / ".candidates"
    candidates.write_text("")
    (directory / ".zshrc").write_text(ZSH_SETUP)
    environment |= {"ZDOTDIR": directory, "CANDIDATES": candidates, "TERM": "vt100"}
    environment["FUNCTIONS"] = prefix / "share/zsh/site-functions"
    master, slave = pty.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], slave)
    with start_process(
        "setsid", "--ctty", "zsh", "-d", "-i", cwd=directory, env=environment, **streams
    ):
        os.write(master, f"{line}\t".encode())
        screen = b""
        while b"COMPLETED" not in screen:
            assert select.select([master], [], [], 60)[0], screen
            screen += os.read(master, 4096)
    os.close(master)
    os.close(slave)
    return candidates.read_text()


@pytest.fixture(params=[complete_in_bash, complete_in_zsh], ids=["bash", "zsh"])
def complete(request, prefix, tmp_path):
    def get_candidates(line: str) -> set[str]:
        environment = {"PATH": f"{prefix}/bin:/usr/bin"}
        words = request.param(prefix, tmp_path, line, environment).split()
        return {word.rstrip("=") for word in words}

    return get_candidates


def test_staged_install_and_uninstall(tmp_path):
    stage = tmp_path / "a stage"
    run_make("install", f"DESTDIR={stage}", "PREFIX=/opt/u")
    assert list_files(stage) == {
        "opt/u/bin/unspool",
        "opt/u/lib/unspool/libunspool-heap.so",
        "opt/u/include/unspool/annotate.h",
        "opt/u/include/unspool/annotation_state.h",
        "opt/u/lib/systemd/system/unspool.service",
        "opt/u/share/bash-completion/completions/unspool",
        "opt/u/share/man/man1/unspool.1",
        "opt/u/share/zsh/site-functions/_unspool",
    }
    unit = (stage / "opt/u/lib/systemd/system/unspool.service").read_text()
    assert "\nExecStart=/opt/u/bin/unspool daemon" in unit
    run_make("uninstall", f"DESTDIR={stage}", "PREFIX=/opt/u")
    assert not list_files(stage)


@pytest.mark.parametrize("language", ["c", "c++"])
def test_installed_header_is_self_contained(prefix, language):
    source = '#include <unspool/annotate.h>\nvoid f(void) { unspool_end(UNSPOOL_ACTIVITY("a")); }'
    run("gcc", "-x", language, "-Werror", "-fsyntax-only", f"-I{prefix}/include", "-", input=source)


def test_manual_has_every_command_and_option(prefix, options):
    page = run("groff", "-man", "-ww", "-Tascii", "-P-cbou", prefix / "share/man/man1/unspool.1")
    assert not page.stderr
    assert run(prefix / "bin" / "unspool", "--version").stdout.strip() in page.stdout
    common, *sections = re.split(r"^   (\w+)$", page.stdout, flags=re.MULTILINE)
    described = dict(zip(sections[::2], sections[1::2], strict=True))
    assert described.keys() == options.keys()
    for command, text in described.items():
        assert options[command] <= set(re.findall(r"--[-\w]+", common + text)), command


def test_completion_has_every_command_and_option(complete, options):
    assert complete("unspool ") >= options.keys()
    for command in options:
        assert complete(f"unspool {command} --") == options[command], command


def test_completion_of_arguments(complete, tmp_path):
    (tmp_path / "a.pftrace").touch()
    assert complete("unspool report a") == {"a.pftrace"}
    assert complete("unspool record -o a") == {"a.pftrace"}
    assert complete("unspool record -d a") == set()
    assert complete("unspool record --format=f") == {"firefox", "folded"}
    assert complete("unspool report --frames=l") == {"language"}
    assert "sha256sum" in complete("unspool record -F 99 -- sha25")


def test_package(tmp_path):
    run_make("deb", f"DEB_DIRECTORY={tmp_path}")
    (package,) = tmp_path.glob("unspool_*.deb")
    run("dpkg-deb", "--extract", package, tmp_path)
    program = tmp_path / "usr/bin/unspool"

    def get_field(name: str) -> str:
        return run("dpkg-deb", "--field", package, name).stdout.strip()

    assert run(program, "--version").stdout == f"unspool {get_field('Version')}\n"
    needed = re.findall(r"NEEDED +(\S+)", run("objdump", "-p", program).stdout)
    depends = [entry.split()[0] for entry in get_field("Depends").split(",")]
    provided = {Path(path).name for path in run("dpkg-query", "-L", *depends).stdout.split()}
    assert "libbpf.so.1" in needed and set(needed) <= provided
    copyright = (tmp_path / "usr/share/doc/unspool/copyright").read_text()
    assert "the unspool authors" in copyright and "permission to link" in copyright
