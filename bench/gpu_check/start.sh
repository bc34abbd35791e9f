#!/usr/bin/env bash
# Usage: bash start.sh [OPTION OF gpu_check.sh]...
# Unpacks the bundle that it is part of (see bench/gpu_bundle.sh), and checks this host's GPU.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$here/unpacked
runtime=$root/runtime

# The pieces of data may come later, since only the last part needs them.
unpack() {
  local sums
  sums=$(grep " $1\.tar\.xz\." "$here/pieces.sha256") || return 0
  [[ $(cat "$root/$1.unpacked" 2>/dev/null) != "$sums" ]] || return 0
  if ! (cd "$here" && sha256sum --quiet --check <<<"$sums"); then
    echo "The pieces $1.tar.xz.* are missing or damaged. Copy them into $here again." >&2
    [[ $1 == market || $1 == weights ]] || exit 2
    return
  fi
  (cd "$here" && cut -c 67- <<<"$sums" | xargs cat) | tar -xJ -C "$root"
  echo "$sums" >"$root/$1.unpacked"
}

mkdir -p "$root/launchers"
for archive in runtime nvidia programs market weights; do unpack "$archive"; done

# PyTorch's wheels hold cuDNN, cuBLASLt and NCCL.
wheels=$("${PYTHON:-python3}" -c 'import glob, nvidia
print(":".join(d for p in nvidia.__path__ for d in glob.glob(p + "/*/lib")))' 2>/dev/null) || true
path=$runtime/lib${wheels:+:$wheels}:/usr/local/cuda/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
# Only the bundle's programs get its libraries, so that the host's Python keeps its own.
for program in "$root"/bin/* "$runtime"/bin/*; do
  printf '#!/usr/bin/env bash\nLD_LIBRARY_PATH=%q exec %q "$@"\n' "$path" "$program" \
    >"$root/launchers/${program##*/}"
  chmod +x "$root/launchers/${program##*/}"
done
export PATH=$root/launchers:$PATH LOCKSTEP_BUILD=$root/launchers
export OPAL_PKGDATADIR=$runtime/share OMPI_MCA_mca_base_component_path=$runtime/mca
export PMIX_PKGLIBDIR=$runtime/pmix OMPI_MCA_plm_rsh_agent=false OMPI_MCA_btl=self,vader
export OMPI_MCA_oob_tcp_if_include=lo NCCL_SOCKET_IFNAME=${NCCL_SOCKET_IFNAME:-lo}

options=()
if [[ -f $root/market.unpacked ]]; then options+=(--market "$root/market"); fi
if [[ -f $root/weights.unpacked ]]; then options+=(--weights "$root/resnet50.safetensors"); fi
if [[ -f $root/bin/lockstep-sim ]]; then options+=(--device sim); fi
exec "$root/bench/gpu_check.sh" "${options[@]}" "$@"
