# Sourced by ./run and ./test, with $root set. Makes .venv, and installs again when the requirements change.

find_python() {
    for python in "${PYTHON:-python3}" python3.14 python3.13 python3.12 python3.11 python; do
        "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && return
    done
    echo "Rollbook needs Python 3.11 or newer. Install it, or name it in PYTHON." >&2
    exit 1
}

install_requirements() {
    wanted="$root $(cat "$root/$1" "$root/requirements.txt" "$root/pyproject.toml" | cksum)"
    stamp="$root/.venv/installed-$1"
    [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
    if ! "$root/.venv/bin/python" -m pip --version >/dev/null 2>&1; then
        find_python
        "$python" -m venv --clear "$root/.venv" || exit 1
    fi
    echo "Installing $1 into .venv. This happens once." >&2
    # Compiling every module now would double the wait. Python compiles those that are used.
    (cd "$root" && .venv/bin/python -m pip install --quiet --no-compile --disable-pip-version-check -r "$1") || exit 1
    echo "$wanted" >"$stamp"
}

unset PYTHONDONTWRITEBYTECODE
