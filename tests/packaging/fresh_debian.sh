#!/usr/bin/env bash
# Usage: fresh_debian.sh DIR [packages] [readme]
# As root, tries this checkout in fresh Debian 12 systems that it makes under DIR.
#
#   packages   the .deb and the tarball of build/packages, each as an ordinary user
#   readme     a clone of the last commit, with the README's two commands
set -euo pipefail
checkout=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
mkdir -p "$1"
dir=$(cd "$1" && pwd)
shift

# Usage: fresh NAME
fresh() {
  root=$dir/$1
  [[ -e $dir/base/made ]] || { debootstrap bookworm "$dir/base" >"$dir/base.log" && touch "$dir/base/made"; }
  rm -rf --one-file-system "$root"
  cp -a "$dir/base" "$root"
  cp /etc/hosts /etc/resolv.conf "$root/etc/"
  # npm may be behind a proxy that the site's own authority vouches for.
  cp -rT /usr/local/share/ca-certificates "$root/usr/local/share/ca-certificates" || true
  printf '#!/bin/sh\nexit 101\n' | install -m 755 /dev/stdin "$root/usr/sbin/policy-rc.d"
  inside useradd -m scientist
}

# The mounts end with the command. Its root is a mount point, or `unshare --mount` would fail there.
inside() {
  # shellcheck disable=SC2016
  DEBIAN_FRONTEND=noninteractive LC_ALL=C.UTF-8 PATH=/usr/sbin:/usr/bin unshare --mount sh -ec \
    'mount --bind "$0" "$0"
    for part in dev proc sys; do mount --rbind "/$part" "$0/$part"; done; exec chroot "$0" "$@"' \
    "$root" "$@"
}

# Usage: profile_with PROGRAM. Nothing but stallprof's own libraries is installed until the MPI job.
profile_with() {
  inside su - scientist -c "set -e
    seq 3000000 >numbers
    $1 run -o serial gzip -9 numbers
    $1 report serial --view functions --format csv | grep -q gzip
    $1 view serial && test -s serial.html
    $1 events --cpu skylake-sp MEM_LOAD_RETIRED | grep -q MEM_LOAD_RETIRED"
  inside apt-get -qq -y --no-install-recommends install openmpi-bin >/dev/null
  mpicc.openmpi -O2 -g "$checkout/tests/faults/late_rank.c" -o "$root/usr/local/bin/late_rank"
  # mpirun listens on every interface, so it gets a network of its own.
  inside unshare --net sh -c 'ip link set lo up && exec "$@"' sh su - scientist -c "set -e
    mpirun -n 2 --oversubscribe --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo \
      --mca plm_rsh_agent false $1 run -o parallel late_rank
    $1 report parallel --view mpi | grep -q MPI_Init
    $1 view parallel && test -s parallel.html"
}

packages() {
  fresh deb
  cp "$checkout"/build/packages/stallprof_*.deb "$root/tmp/stallprof.deb"
  inside apt-get -qq -y --no-install-recommends install /tmp/stallprof.deb >/dev/null
  profile_with stallprof

  fresh tarball
  cp "$checkout"/build/packages/stallprof-*.tar.gz "$root/tmp/stallprof.tar.gz"
  inside su - scientist -c 'tar xf /tmp/stallprof.tar.gz && mv stallprof-* moved'
  profile_with moved/bin/stallprof
}

readme() {
  fresh readme
  git clone -q --bare --no-hardlinks "$checkout" "$root/srv/stallprof.git"
  inside apt-get -qq -y --no-install-recommends install git >/dev/null
  inside sh -ec 'cd; git clone -q file:///srv/stallprof.git; cd stallprof
    scripts/demo.sh; cmake --install build --prefix ~/.local >/dev/null; scripts/test.sh'
}

(($# > 0)) || set -- packages readme
for part in "$@"; do
  case $part in
    packages) packages ;;
    readme) readme ;;
    *) echo "fresh_debian.sh: $part is neither packages nor readme." >&2 && exit 2 ;;
  esac
  echo "Passed: $part"
done
