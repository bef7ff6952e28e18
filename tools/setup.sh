# shellcheck shell=bash
# Installing and building, for ./run and the scripts in .ci. Source it after setting `root` to the checkout.
: "${root:?}"

# shellcheck disable=SC2034  # read by the scripts that source this one
{
  # Without dpkg-dev, meson installs into lib64, where Debian's pkg-config and CMake do not look.
  build_packages=(
    g++ ccache meson ninja-build pkg-config catch2 libcli11-dev libcurl4-openssl-dev libdeflate-dev libeigen3-dev
    libfmt-dev libgif-dev libhdf5-dev libhwy-dev libicu-dev libjpeg-dev liblzf-dev libpng-dev libprotozero-dev
    libssl-dev libstb-dev libtbb-dev libtiff-dev libwebp-dev libyaml-cpp-dev libzip-dev nlohmann-json3-dev zlib1g-dev
    libcpp-httplib-dev ca-certificates dpkg-dev dataset-fashion-mnist
  )
  example_packages=(fortunes python3 python3-pil python3-vega-datasets)
  test_packages=(
    "${example_packages[@]}" cmake curl openmpi-bin openssl python3-h5py python3-jsonschema python3-markdown-it
    python3-numpy python3-onnx python3-ruamel.yaml tuxpaint-data tuxpaint-stamps-default
  )
  bench_packages=(fortunes openmpi-bin python3 python3-numpy python3-vega-datasets python3-yaml time wrk)
}

# Without this, ccache keeps nothing that was compiled with a precompiled header.
export CCACHE_SLOPPINESS=${CCACHE_SLOPPINESS-pch_defines,time_macros}

say() { printf 'lamina: %s\n' "$*" >&2; }

has_apt() { command -v apt-get >/dev/null && command -v dpkg-query >/dev/null; }

# install_packages NAME…: installs those of the Debian packages that are missing.
install_packages() {
  local installed package missing=() as_root=()
  installed=$(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
  for package in "$@"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0

  say "installing ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || {
      say "that needs root, and there is no sudo. As root, run: apt-get install ${missing[*]}"
      return 1
    }
    as_root=(sudo)
  fi
  local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
  local install=("${apt[@]}" install -y --no-install-recommends "${missing[@]}")
  # The package lists may be absent, or so old that the files which they name are gone.
  if apt-get --simulate install "${missing[@]}" >/dev/null 2>&1 && "${install[@]}"; then return 0; fi
  "${apt[@]}" update || say "apt-get update failed; trying with the lists that there are."
  "${install[@]}"
}

# python_environment FOLDER REQUIREMENTS: makes it anew when the requirements have changed.
python_environment() {
  if cmp -s "$2" "$1/requirements.txt"; then return 0; fi
  /usr/bin/python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" "$1/requirements.txt"
}

# One compiler for each core, as far as each gets the 1.25 GiB that the largest files need.
job_count() {
  local cores memory_kib file limit quota period
  cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  if read -r quota period 2>/dev/null </sys/fs/cgroup/cpu.max && [[ $quota != max ]] && ((quota < cores * period)); then
    cores=$(((quota + period - 1) / period))
  fi
  memory_kib=$(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo 2>/dev/null || true)
  : "${memory_kib:=4194304}"
  for file in /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; do
    if read -r limit 2>/dev/null <"$file" && [[ $limit != max ]] && ((limit / 1024 < memory_kib)); then
      memory_kib=$((limit / 1024))
    fi
  done
  local jobs=$((memory_kib / 1310720))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

# configure FOLDER [MESON OPTION…]: FOLDER is relative to the checkout.
configure() {
  local folder=$root/$1
  shift
  # A build folder holds absolute paths, so it does not survive a move of the checkout.
  if [[ -f $folder/.checkout && $(<"$folder/.checkout") != "$root" ]]; then rm -rf "$folder"; fi
  if [[ ! -f $folder/build.ninja ]]; then
    rm -rf "$folder/meson-private" # of a set-up that was interrupted
    meson setup "$folder" "$root" "$@" || return
    printf '%s\n' "$root" >"$folder/.checkout"
  elif (($# > 0)); then
    meson setup --reconfigure "$folder" "$root" "$@" >/dev/null
  fi
}

# compile FOLDER [TARGET…]: says nothing when there is nothing to do.
compile() {
  local folder=$root/$1
  shift
  [[ $(ninja -C "$folder" -n "$@" 2>&1) == *"no work to do"* ]] || ninja -C "$folder" -j "$(job_count)" "$@"
}
