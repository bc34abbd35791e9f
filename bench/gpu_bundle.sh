#!/usr/bin/env bash
# Usage: bench/gpu_bundle.sh OUT [--market DIR] [--weights FILE] [--nvidia] [--simulated]
# Packs all that bench/gpu_check.sh needs on a GPU host where nothing can be installed: the programs
# of build/, their libraries and Open MPI. OUT gets pieces of under 60 MiB, and start.sh. Copy them
# into one folder there, and run `bash start.sh` with the options of gpu_check.sh.
#   --market DIR, --weights FILE   are packed too, for the part `training`
#   --nvidia      adds cuDNN, cuBLASLt and NCCL, for a host that has them neither itself nor in PyTorch
#   --simulated   packs the simulated GPU's programs instead, to rehearse
# It runs on Debian or Ubuntu with their Open MPI 4, and the host needs as new a C library.
set -euo pipefail
shopt -s extglob
caller=$PWD
source "$(dirname "$0")/../scripts/common.sh"

from_caller() {
  (cd "$caller" && realpath "$@")
}

[[ ${1:--} != -* ]] || usage bench/gpu_bundle.sh
out=$(from_caller -m "$1") market="" weights="" nvidia=false suffix=""
shift
while (($#)); do
  case $1 in
    --market) market=$(from_caller -e "${2:?needs a folder}") && shift ;;
    --weights) weights=$(from_caller -e "${2:?needs a file}") && shift ;;
    --nvidia) nvidia=true ;;
    --simulated) suffix=-sim ;;
    *) usage bench/gpu_bundle.sh ;;
  esac
  shift
done
if [[ -e $out && -n $(ls -A "$out") && ! -f $out/start.sh ]]; then
  echo "$out is neither empty nor a bundle." >&2
  exit 2
fi

build=${LOCKSTEP_BUILD:-build}
programs=("$build/lockstep$suffix" "$build"/tests/{device,graph,nn,tasks,run,comm_mpi}_test"$suffix")
for program in "${programs[@]}"; do
  [[ -x $program ]] || { echo "There is no $program. Run scripts/build.sh first." >&2 && exit 2; }
done
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$stage"/{pieces,runtime/runtime/{bin,lib,mca,pmix},programs/bin}

# pack NAME TAR_ARGUMENT...: equal contents give equal pieces, so only changed ones need sending.
pack() {
  say "Packing the $1"
  tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -c "${@:2}" |
    xz -T0 --block-size=16MiB -2 | split --bytes=58MiB -d - "$stage/pieces/$1.tar.xz."
}

mpi_path() {
  ompi_info --parsable --path "$1" | cut -d: -f3
}

libraries_of() {
  ldd "$@" | awk '$2 == "=>" && $3 ~ /^\// && !seen[$1]++ { print $3 }'
}

pack_runtime() {
  local to=$stage/runtime/runtime pmix plugins libraries launchers=("$(mpi_path bindir)"/orte{run,d})
  # One host needs no plug-in for a fabric or a scheduler.
  mapfile -t plugins < <(find "$(mpi_path pkglibdir)" -name '*.so' |
    grep -Ev 'ucx|ofi|psm|openib|usnic|uct|slurm|gridengine|romio')
  # The C library and NVIDIA's are the host's.
  mapfile -t libraries < <(libraries_of "${programs[@]}" "${launchers[@]}" "${plugins[@]}" |
    grep -Ev '/lib(c|m|dl|rt|pthread|resolv|mvec|cuda|cudnn|nccl)\.so')
  cp -L "${launchers[@]}" "$to/bin"
  mv "$to/bin/orterun" "$to/bin/mpirun"
  cp -L "${libraries[@]}" "$to/lib"
  cp -L "${plugins[@]}" "$to/mca"
  pmix=$(realpath "$(printf '%s\n' "${libraries[@]}" | grep /libpmix.so)")
  cp -L "${pmix%/*}"/pmix/*.so "$to/pmix"
  cp -rL "$(mpi_path pkgdatadir)" "$to/share"
  if [[ -n $suffix ]]; then cp -P "$build"/tests/simgpu/libcublasLt.so.* "$to/lib"; fi
  pack runtime -C "$stage/runtime" runtime
}

pack_nvidia() {
  local name file files=()
  for name in CUDNN_LIBRARY NCCL_LIBRARY CUDA_cublasLt_LIBRARY; do
    file=$(sed -n "s/^$name:FILEPATH=//p" "$build/CMakeCache.txt")
    files+=("${file%%.so*}"*.so.+([0-9]))
  done
  mkdir -p "$stage/nvidia/runtime/lib"
  ln -s "${files[@]}" "$stage/nvidia/runtime/lib"
  pack nvidia --dereference -C "$stage/nvidia" runtime
}

pack_runtime
for program in "${programs[@]}"; do strip -o "$stage/programs/bin/${program##*/}" "$program"; done
pack programs --exclude=__pycache__ -C "$PWD" bench inputs -C "$stage/programs" bin
if $nvidia; then pack_nvidia; fi
if [[ -n $market ]]; then
  pack market --transform 's,^,market/,' -C "$market" bounding_box_train bounding_box_test query
fi
if [[ -n $weights ]]; then
  pack weights --dereference --transform 's,.*,resnet50.safetensors,' -C "${weights%/*}" "${weights##*/}"
fi

(cd "$stage/pieces" && sha256sum -- * >../pieces.sha256)
mkdir -p "$out"
rm -f "$out"/{runtime,programs,nvidia,market,weights}.tar.xz.[0-9][0-9]
cp bench/gpu_check/start.sh "$out"
mv "$stage"/pieces/* "$stage/pieces.sha256" "$out"
say "The bundle is in $out"
(cd "$out" && du -h --apparent-size -- *)
