# shellcheck shell=bash
# Finds the CUDA toolkit, cuDNN and NCCL, which are optional. Sourced by tools/setup.sh. Linux only.

LEAST_CUDA=13000 LEAST_CUDNN=91200 LEAST_NCCL=22700
CUDNN_FRONTEND_VERSION=1.18.0

# Prints the first of the folders $2... that holds the file $1.
folder_with() {
  local folder
  for folder in "${@:2}"; do
    [[ -e $folder/$1 ]] && echo "$folder" && return
  done
  return 1
}

# Prints the number that the header $1 defines as $2.
defined_number() { awk -v name="$2" '$1 == "#define" && $2 == name { print $3 + 0; exit }' "$1"; }

# Prints the version that the header $1 defines as $2_MAJOR and $2_MINOR, as 91900 for 9.19.
header_version() {
  echo $(($(defined_number "$1" "$2_MAJOR") * 10000 + $(defined_number "$1" "$2_MINOR") * 100))
}

dotted() { echo "$(($1 / 10000)).$(($1 / 100 % 100))"; }

# The functions below print lines of .toolchain.bazelrc, or one line that says why they cannot.

find_toolkit() {
  local home=$1 include lib headers compiler
  if ! include=$(folder_with cuda_runtime_api.h "$home"/{,targets/x86_64-linux/}include) ||
    ! lib=$(folder_with libcublasLt.so "$home"/{lib64,lib,targets/x86_64-linux/lib}) ||
    [[ ! -x $home/bin/nvcc || ! -e $lib/libnvrtc.so ]]; then
    echo "$home is not a whole CUDA toolkit, with nvcc, cuBLAS and NVRTC"
    return 1
  fi
  headers=$(defined_number "$include/cuda_runtime_api.h" CUDART_VERSION)
  headers=$((headers / 1000)).$((headers % 1000 / 10))
  compiler=$("$home/bin/nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p')
  if [[ $headers != "$compiler" ]]; then
    echo "in $home, nvcc is CUDA ${compiler:-of no known version} but the headers are CUDA $headers"
    return 1
  elif ((${headers%.*} * 1000 < LEAST_CUDA)); then
    echo "$home is CUDA $headers, and $((LEAST_CUDA / 1000)).0 is the least that works"
    return 1
  fi
  printf 'build --repo_env=LOCKSTEP_%s\n' "NVCC=$home/bin/nvcc" "CUDA_INCLUDE=$include" "CUDA_LIB=$lib"
}

# For the library called $1, whose version is in the header $2 and must be at least $3. It is in
# the folder $4 if that is given, and otherwise in the toolkit $5 or the system's folders.
find_library() {
  local name=$1 header=$2 least=$3 homes=("$5" "$5/targets/x86_64-linux" /usr) home include lib version
  [[ -z $4 ]] || homes=("$4")
  for home in "${homes[@]}"; do
    include=$(folder_with "$header" "$home"/include{,/x86_64-linux-gnu}) || continue
    version=$(header_version "$include/$header" "${name^^}")
    # A wheel has the library only under its versioned name.
    lib=$(folder_with "lib${name,,}.so.$((version / 10000))" "$home"/{lib64,lib,lib/x86_64-linux-gnu}) ||
      continue
    if ((version < least)); then
      echo "$home has $name $(dotted "$version"), and $(dotted "$least") is the least that works"
      return 1
    fi
    printf 'build --repo_env=LOCKSTEP_%s\n' "${name^^}_INCLUDE=$include" \
      "${name^^}_LIBRARY=$lib/lib${name,,}.so.$((version / 10000))"
    return
  done
  echo "$name was not found in ${homes[*]}. Install it, or set ${name^^}_HOME"
  return 1
}

find_cudnn_frontend() {
  local home=${CUDNN_FRONTEND_HOME:-$CACHE/cudnn-frontend-$CUDNN_FRONTEND_VERSION}
  # NVIDIA publishes these headers only inside a wheel.
  [[ -n ${CUDNN_FRONTEND_HOME:-} || -d $home ]] ||
    locked wheels unpack_wheel "$home" "nvidia-cudnn-frontend==$CUDNN_FRONTEND_VERSION" || true
  if [[ ! -e $home/include/cudnn_frontend.h ]]; then
    echo "$home has no include/cudnn_frontend.h. Set CUDNN_FRONTEND_HOME to a copy of cuDNN's frontend"
    return 1
  fi
  printf 'build --repo_env=LOCKSTEP_%s\n' "CUDNN_FRONTEND=$home/include" "LEAST_CUDNN=$LEAST_CUDNN"
}

find_architectures() {
  local list=${LOCKSTEP_CUDA_ARCHITECTURES:-80,90}
  if [[ ! $list =~ ^([89]|[1-9][0-9])[0-9](,([89]|[1-9][0-9])[0-9])*$ ]]; then
    echo "LOCKSTEP_CUDA_ARCHITECTURES is \"$list\". Give compute capabilities from 80 up, as in 80,90"
    return 1
  fi
  echo "build --repo_env=LOCKSTEP_ARCHITECTURES=$list"
}

find_cuda() {
  local home=${LOCKSTEP_CUDA:-${CUDA_HOME:-${CUDA_PATH:-}}} nvcc
  if [[ $home == off ]]; then
    echo "LOCKSTEP_CUDA is off"
    return 1
  elif [[ -z $home ]] && nvcc=$(command -v nvcc); then
    home=$(dirname "$(dirname "$(readlink -f "$nvcc")")")
  elif [[ -z $home && ! -d /usr/local/cuda ]]; then
    echo "no CUDA toolkit was found. If there is one, set LOCKSTEP_CUDA to its folder"
    return 1
  fi
  home=${home:-/usr/local/cuda}
  find_architectures && find_toolkit "$home" &&
    find_library cuDNN cudnn_version.h "$LEAST_CUDNN" "${CUDNN_HOME:-}" "$home" &&
    find_library NCCL nccl.h "$LEAST_NCCL" "${NCCL_HOME:-}" "$home" && find_cudnn_frontend
}

# Prints the lines that build the CUDA plug-in, or a comment on why there is none. It says why once
# for each new reason. Where the user has asked for CUDA by a setting, it fails instead.
cuda_options() {
  local found why
  found=$(find_cuda) && echo "$found" && return
  why=${found##*$'\n'}
  [[ ${LOCKSTEP_CUDA:-} == off || -z ${LOCKSTEP_CUDA:-}${LOCKSTEP_CUDA_ARCHITECTURES:-} ]] || die "$why"
  grep -qsxF "# Without CUDA: $why" "$ROOT/.toolchain.bazelrc" || say "building for CPUs only: $why"
  echo "# Without CUDA: $why"
}

builds_cuda() { grep -q LOCKSTEP_NVCC= "$ROOT/.toolchain.bazelrc"; }
