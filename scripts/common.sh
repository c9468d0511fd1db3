# Shared by the scripts beside it: they run from the repository's root and install what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

BASE_PACKAGES=(python3 python3-venv g++ make cmake libgtest-dev)

# Installs those of the Debian or Ubuntu packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# make_venv FOLDER PIP-ARGUMENTS...
make_venv() {
    [[ -x $1/bin/pip ]] || python3 -m venv "$1"
    "$1/bin/pip" install -q --disable-pip-version-check "${@:2}"
}
